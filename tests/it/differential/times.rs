//! Random statements over times and durations, against PostgreSQL on the same rows.

use fastrand::Rng;

use super::{Tally, compare, seeds};
use crate::outside::postgres;
use crate::support::{block_on, connect, serve};

/// A column, its type, and values for it and for literals. `lag` is a difference of two instants,
/// which hydralog holds as it does `hydration_time`.
const KINDS: [(&str, &str, &str); 8] = [
    ("tz", "timestamptz", INSTANTS),
    ("ts", "timestamp", INSTANTS),
    ("d", "date", "2026-12-25|2024-02-29|2026-01-31|1969-12-31|2021-01-03|2000-01-01|2400-03-01"),
    ("t", "time", "00:00:00|14:30:15.25|23:59:59.999999|12:00|01:02:03.000004"),
    ("i", "interval", INTERVALS),
    ("lag", "interval", INTERVALS),
    ("n", "int", "0|1|-1|7|45|-400"),
    ("f", "float8", "0|0.5|-1.5|3|2.75|0.001"),
];
const INSTANTS: &str = "2026-12-25 14:00:00+00|2026-03-29 01:30:00|2026-03-29 02:30:00.5|\
    2026-10-25 02:30:00|2026-10-25T00:30:00Z|2024-02-29 23:59:59.999999|2026-01-31 09:08:07.654321+05:30|\
    1969-12-31 23:59:58.75|2021-01-03 00:00|2000-12-31 12:00:00.0000006|1999-01-01|2290-06-15 18:45:01";
const INTERVALS: &str = "0|1 day|24 hours|1 mon|30 days|-1 day 02:00:00|1 year 2 mons 3 days 04:05:06.789|\
    -00:00:00.000001|1.5 seconds|90 minutes|25:00:01|3 mons ago|1-2|P1DT2H|0.3 years|1.5 weeks|\
    -11 years -5 mons +40 days -50:30:30.5|2 centuries|3 4:05|500 ms";
const UNITS: &str = "microseconds|milliseconds|second|minute|hour|day|week|month|quarter|year|decade|\
    century|millennium|epoch|dow|isodow|doy|isoyear|julian|timezone|timezone_hour";
const ZONES: &str = "'UTC'|'Europe/Berlin'|'america/new_york'|'Asia/Kathmandu'|'CET'|'PST'|'+05:30'|\
    'UTC-3'|'Australia/Lord_Howe'|interval '-08:00'";
const PATTERNS: &str = "YYYY-MM-DD HH24:MI:SS.US|yyyy-mm-dd\"T\"hh24:mi:ss.msOF|FMDay, FMDDth FMMonth YYYY|\
    Dy Mon DD HH12:MI am TZ|IYYY-IW-ID IDDD|DAY MONTH day month|Q W WW D DDD J CC|Y,YYY YYY YY Y BC a.d.|\
    SSSS FF1 FF3 FF6|RM rm FMRM|HH24:MI:SS|FMHH24:FMMI:FMSS.MS|DD \"days\" HH:MI P.M.|YYYY MM|TZH:TZM";

/// `A` is any operand, `T` a time or a duration, and `C` a column of those; `a` and `c` are of the
/// kind before them. `U` is a unit, `Z` a zone, `P` a pattern, `Y` a type and `F` a window's frame.
const EXPRESSIONS: &str = "{T} + {A}|{A} + {T}|{T} - {A}|{A} - {T}|{T} - {a}|{T} * {A}|{A} * {T}|{T} / {A}|\
    {T} % {A}|-{T}|{T} = {A}|{T} < {T}|{T} >= {a}|{T} <> {a}|{T} IS DISTINCT FROM {a}|\
    {T} IS NOT DISTINCT FROM {T}|{T} BETWEEN {a} AND {a}|{T} NOT BETWEEN {T} AND {T}|{T} IN ({a}, {a}, {a}, {a})|\
    {T} NOT IN ({T}, {a})|{C} = ANY (ARRAY[{a}, {c}])|{C} < ALL (ARRAY[{c}, {a}])|{T}::{Y}|{C}::{Y}|{C}::text::{Y}|\
    coalesce({T}, {a})|coalesce({C}, {T})|nullif({C}, {a})|greatest({C}, {a}) = {c}|least({C}, {T}) < {c}|\
    CASE WHEN n > 0 THEN {C} ELSE {a} END|CASE {C} WHEN {a} THEN 1 WHEN {c} THEN 2 END|ARRAY[{C}, {a}]|\
    {C} \\ 'x'|concat({T}, {T})|to_jsonb({C})|extract({U} FROM {C})|date_part('{U}', {T})|extract({U} FROM {C}) / 2|\
    date_trunc('{U}', {C})|date_trunc('{U}', tz, {Z})|{C} AT TIME ZONE {Z}|timezone({Z}, ts)|tz AT TIME ZONE {Z}|\
    date_bin({T}, {C}, {a})|date_bin('15 minutes', {C}, {a})|date_bin(lag, tz, ts)|age({C}, {a})|age({T}, {T})|\
    to_char({C}, '{P}')|to_char(tz, '{P}')|justify_hours({T})|justify_days({T})|justify_interval({T})|\
    isfinite({C})|to_timestamp(f * 1234567890.125 + n)|make_interval(days => n, secs => f)|make_date(2024, 2, n)|make_time(n, 7, f)|\
    make_timestamp(n, 1, 7, 0, 45, 0.5)|width_bucket(f, -1, 3, 4)|width_bucket(n, 45, 0, 7)|\
    width_bucket(lag, ARRAY[interval '0', interval '1 day', interval '9 years'])|abs({C})|\
    ({T} - {a}) * {A}|({C} + {T}) - {c}|({C} - {c}) / 7 + {T}|interval '90.5' minute + {T}|\
    ({C}, {c}) OVERLAPS ({c}, {c})";
const AGGREGATES: &str = "min({C}) = max({c})|extract(epoch FROM min({C}))|extract(epoch FROM max({C}))|sum({C})|\
    avg({C})|count(DISTINCT {C})|sum({C} - {c})|avg({C} - {a})|extract(epoch FROM sum(DISTINCT {C}))|\
    sum({C}) FILTER (WHERE n > 0)|array_agg({C} ORDER BY {c} DESC, id)|jsonb_agg({C} ORDER BY id)|\
    percentile_cont(0.37) WITHIN GROUP (ORDER BY lag)|percentile_cont(ARRAY[0.1, 0.5]) WITHIN GROUP (ORDER BY f)|\
    extract(epoch FROM percentile_cont(0.5) WITHIN GROUP (ORDER BY {C} DESC))|\
    percentile_disc(0.5) WITHIN GROUP (ORDER BY {C}) = max({c})|percentile_disc(0.9) WITHIN GROUP (ORDER BY tz DESC)|\
    mode() WITHIN GROUP (ORDER BY {C}) = min({c})|stddev({C})|max({C}) - min({c}) > {T}|sum({C}) / count(*)|\
    jsonb_object_agg(id, {C})|string_agg({C}::text, ';' ORDER BY id)";
const WINDOWS: &str = "sum({C}) OVER (ORDER BY id {F})|avg({C}) OVER (ORDER BY id {F})|\
    min({C}) OVER (ORDER BY id {F}) = {c}|max({C}) OVER (PARTITION BY n ORDER BY id {F}) > {c}|\
    count(*) OVER (PARTITION BY {C})|rank() OVER (ORDER BY {C} DESC)|cume_dist() OVER (ORDER BY {C})|\
    {C} - lag({c}) OVER (ORDER BY id)|lead({C}, 2, {a}) OVER (ORDER BY id)|first_value({C}) OVER (ORDER BY id {F})|\
    nth_value({C}, 2) OVER (ORDER BY {c}, id)|sum({C}) OVER (ORDER BY {C})|sum(id) OVER (ORDER BY id {F})|\
    count(*) OVER (ORDER BY {C} RANGE BETWEEN interval '1 day' PRECEDING AND CURRENT ROW)|\
    count(*) OVER (ORDER BY {C} DESC RANGE BETWEEN '1 month' PRECEDING AND '90 minutes' FOLLOWING)";
const QUERIES: &str = "SELECT id FROM r ORDER BY {C} DESC, id|SELECT min(id), count(*) FROM r GROUP BY {C} ORDER BY 1|\
    SELECT count(*) FROM (SELECT DISTINCT {C} FROM r) s|SELECT count(*) FROM (SELECT {C} FROM r UNION SELECT {a}) s|\
    SELECT id, {C} FROM r UNION ALL SELECT id + 100, {c} FROM r ORDER BY 1|\
    SELECT count(*) FROM (SELECT {C} FROM r WHERE id % 2 = 0 EXCEPT ALL SELECT {c} FROM r WHERE id % 2 = 1) s|\
    SELECT count(*) FROM (SELECT {C} FROM r WHERE id < 9 INTERSECT SELECT {c} FROM r WHERE id >= 9) s|\
    SELECT id FROM r WHERE {C} IN (SELECT {c} FROM r WHERE id < 9) ORDER BY 1|\
    SELECT id FROM r WHERE {C} > ALL (SELECT {c} FROM r WHERE id < 3) ORDER BY 1|\
    SELECT count(*) FROM r x JOIN r y ON x.{C} = y.{c}|SELECT count(*) FROM r x JOIN r y USING ({C})|\
    SELECT id FROM (SELECT DISTINCT ON (i) id FROM r ORDER BY i, id) s ORDER BY 1|\
    SELECT id FROM r WHERE {C} + {T} > {a} ORDER BY 1|SELECT * FROM (VALUES (1, {L}), (2, {l})) v ORDER BY 1|\
    SELECT * FROM generate_series({L}, {l}, interval '7 years 1 mon 3 hours') g|\
    SELECT generate_series({L}, {l}, interval '7 years 1 mon 3 hours')";
const FRAMES: &str =
    "|ROWS 2 PRECEDING|ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING|GROUPS 1 PRECEDING";
const TYPES: &str = "timestamptz|timestamp|date|time|interval|text|timestamp(0)|timestamptz(3)|time(1)|\
    interval(2)|interval day|timetz";

struct Generator {
    random: Rng,
    kind: usize,
}

impl Generator {
    fn pick(&mut self, choices: &'static str) -> &'static str {
        self.random.choice(Vec::from_iter(choices.split('|'))).unwrap()
    }

    fn literal(&mut self) -> String {
        let (name, ty, values) = KINDS[self.kind];
        let instant = |own: &mut Self| format!("timestamptz '{}'", own.pick(INSTANTS));
        match self.random.u8(..8) {
            0 => format!("NULL::{ty}"),
            _ if name == "lag" => format!("({} - {})", instant(self), instant(self)),
            _ => format!("'{}'::{ty}", self.pick(values)),
        }
    }

    /// Now and then takes a kind that is another form of the last one.
    fn stray(&mut self) {
        if self.random.u8(..3) == 0 {
            self.kind = [1, 2, 0, 3, 5, 4, 7, 6][self.kind];
        }
    }

    fn operand(&mut self) -> String {
        match self.random.u8(..12) {
            0 => format!("'{}'", self.pick(KINDS[self.kind].2)),
            1..4 => self.literal(),
            _ => KINDS[self.kind].0.into(),
        }
    }

    fn fill(&mut self, template: &str) -> String {
        let mut parts = template.split(['{', '}']);
        let mut sql = String::from(parts.next().unwrap());
        while let (Some(hole), Some(text)) = (parts.next(), parts.next()) {
            match hole {
                "A" => self.kind = self.random.usize(..8),
                "T" | "C" | "L" => self.kind = self.random.usize(..6),
                "a" | "c" | "l" => self.stray(),
                _ => {}
            }
            sql += &match hole {
                "A" | "T" | "a" => format!("({})", self.operand()),
                "C" | "c" => KINDS[self.kind].0.into(),
                "L" | "l" => self.literal(),
                "U" => self.pick(UNITS).into(),
                "Z" => self.pick(ZONES).into(),
                "P" => self.pick(PATTERNS).into(),
                "Y" => self.pick(TYPES).into(),
                _ => self.pick(FRAMES).into(),
            };
            sql += text;
        }
        sql.replace("\\\\", "||")
    }

    fn rows(&mut self) -> String {
        let row = |id| {
            let cells = (0..KINDS.len()).map(|kind| {
                self.kind = kind;
                self.literal()
            });
            format!("({id}, {})", Vec::from_iter(cells).join(", "))
        };
        let rows = Vec::from_iter((0..12).map(row)).join(", ");
        format!("WITH r (id, {}) AS (VALUES {rows})", KINDS.map(|kind| kind.0).join(", "))
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn times_and_durations_give_postgresqls_answer_or_none() {
    let (server, mut tally) = (serve(&[]), Tally::default());
    let shapes = [
        (EXPRESSIONS, "SELECT id, # FROM r ORDER BY id"),
        (AGGREGATES, "SELECT # FROM r"),
        (WINDOWS, "SELECT id, # FROM r ORDER BY id"),
        (QUERIES, "#"),
    ];
    block_on(async {
        let (ours, theirs) = (connect(&server.url).await, connect(&postgres()).await);
        for seed in seeds() {
            let mut generator = Generator { random: Rng::with_seed(seed), kind: 0 };
            let rows = generator.rows();
            for (templates, shape) in shapes {
                for template in templates.split('|') {
                    let sql = shape.replace('#', &generator.fill(template));
                    compare(&ours, &theirs, &rows, &sql, &mut tally).await;
                }
            }
        }
    });
    let Tally { same, refused, moot, faults } = tally;
    println!("{same} the same, {refused} not supported, {moot} with no answer in PostgreSQL");
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
    assert!(same > moot && same > 20 * refused, "too few were answered");
}
