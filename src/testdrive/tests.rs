//! The parser, the rewriter and the runner's promises.

use super::parse::{Kind, parse};
use super::*;

fn run(script: &str, rewrite: bool) -> Report {
    run_text("s.td", script, &Options { rewrite, ..Options::default() })
}

fn failure(script: &str) -> String {
    run(script, false).failure.expect("the script should fail").to_string()
}

#[test]
fn arguments_keep_what_is_inside_brackets_and_lose_their_quotes() {
    let commands = parse(
        "\u{feff}$[2500<=version<2601] go a=\"x y\" flag  \r\n  b={\"k\": \
                          [1, \"}\"]}\r\n# note\r\n\\# body",
    )
    .unwrap();
    let args = [("a", "x y"), ("flag", ""), ("b", "{\"k\": [1, \"}\"]}")]
        .map(|(k, v)| (k.to_owned(), v.to_owned()));
    assert_eq!(commands[0].kind, Kind::Action { name: "go".into(), args: args.into() });
    assert_eq!(
        (commands[0].versions.clone(), &*commands[0].body[0].text),
        (Some(2500..=2600), "# body")
    );
}

#[test]
fn no_input_panics_the_parser_and_any_row_can_be_pasted_back() {
    let pieces = [
        "> ", "! ", "? ", "$ ", "#", "\n", "\r\n", "  ", "\\", "\"", "[", "]", "{", "}", "${",
        "version", "<=", "=", "7", "a", "é", "---", "regex:", "\t", "\0",
    ];
    let mut random = fastrand::Rng::with_seed(5);
    let mut text = |most| {
        (0..random.usize(..most)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>()
    };
    for _ in 0..20_000 {
        let script = text(16);
        if let Err(fault) = parse(&script) {
            assert!(fault.locate("s.td".as_ref(), &script).to_string().starts_with("s.td:"));
        }
        let row = [text(4), text(4)];
        let commands = parse(&format!("> q\n{}\n", cells::join(&row))).unwrap();
        assert_eq!(cells::split(&commands[0].body[0].text, |name| Err(name.into())).unwrap(), row);
    }
}

#[test]
fn a_pattern_may_have_escaped_brackets_and_a_quote_in_brackets() {
    for pattern in [r"\[u\d+\]", r"\[u", r#"x[^"]+"#, r#"["']"#, r#"[^"]+[^"]"#, r"\{a{2}"] {
        let commands = parse(&format!("$ set-regex match={pattern} replacement=\"a b\"")).unwrap();
        let args = vec![("match".into(), pattern.into()), ("replacement".into(), "a b".into())];
        assert_eq!(commands[0].kind, Kind::Action { name: "set-regex".into(), args });
    }
}

#[test]
fn an_indented_row_is_a_row_of_its_own() {
    assert!(failure("$ set-max-tries max-tries=1\n> SELECT 1, 2\n1\n  2").contains("rows differ"));
    assert!(run("> VALUES (100),\n  (7)\n100\n  7", false).failure.is_none());
}

#[test]
fn a_variable_fills_one_cell_whatever_it_holds() {
    let script = "$ set-max-tries max-tries=1\n$ set v=\"a b\"\n$ set q\nsay \"hi\\n\n\
                  > SELECT 1, '${v}', '${q}', 'x ${q}'\n1 ${v} ${q} \"x ${q}\"";
    assert_eq!(run(script, false).failure.map(|failure| failure.to_string()), None);
}

#[test]
fn a_script_with_no_commands_fails() {
    for script in ["", "\n# only a comment\n"] {
        assert!(failure(script).starts_with("s.td:1:1: the script has no commands"));
    }
}

#[test]
fn lines_that_end_in_cr_alone_are_named_as_the_fault() {
    assert!(failure("# A comment.\r> SELECT 1\r1\r").contains("lines end in CR alone"));
}

#[test]
fn a_rewrite_keeps_comments_and_line_ends_and_then_changes_nothing() {
    let script = "$ set-max-tries max-tries=1\r\n> VALUES (1), (2), (3)\r\n  UNION ALL SELECT \
                  4\r\n1\r\n# why\r\n9\r\n\r\n\
                  ! SELECT 1 / 0\r\ncontains:other\r\n> SELECT 1 WHERE false\r\n1\r\n? SELECT '> \
                  a'";
    let rewritten = run(script, true).rewritten.unwrap();
    let expected = script
        .replace("9\r\n", "2\r\n3\r\n4\r\n")
        .replace("other", "division by zero")
        .replace("false\r\n1", "false")
        + "\r\n\\> a";
    assert_eq!(rewritten, expected);
    let again = run(&rewritten, true);
    assert!(again.failure.is_none() && again.rewritten.is_none());
}

#[test]
fn unknown_names_fail_with_their_place_and_a_hint() {
    assert_eq!(
        failure("> SELECT 1\n2\n$ set-regx match=a"),
        "s.td:3:1: unknown action \"set-regx\"\n    3 | $ set-regx match=a\nhint: did you \
         mean \"set-regex\"?"
    );
    assert!(
        failure("$ set orders=1\n> SELECT ${ordrs}").ends_with("hint: did you mean \"orders\"?")
    );
    assert!(failure("$ file-append path=../x").contains("outside the script's temporary folder"));
    assert!(
        run_text(
            "s.td",
            "$ kafka-ingest topic=t",
            &Options { parse_only: true, ..Options::default() }
        )
        .failure
        .is_none()
    );
}

#[test]
fn actions_set_skip_and_guard() {
    let script = "$ set-arg-default n=2\n$ file-append path=f repeat=${arg.n}\nab\n$ \
                  set-from-file f=${testdrive.temp-dir}/f\n\
                  $ file-delete path=f\n> SELECT length('${f}')\n5\n>[version<2500] SELECT broken\n\
                  $ skip-if\nSELECT true\n> SELECT broken\n$ skip-end\n$ set dot=(.\n! SELECT \
                  '(.'::int\nregex:\"${dot}\"$\n\
                  $ set-sql-timeout duration=200ms force=true\n! SELECT count(*) FROM \
                  generate_series(1, 9999999999999)\ntimeout\n\
                  $ set-sql-timeout duration=default\n> SELECT 1\n1";
    assert_eq!(run(script, false).failure.map(|failure| failure.to_string()), None);
}

#[cfg(feature = "engine")]
#[test]
fn a_write_that_succeeded_is_never_run_again() {
    let message = failure(
        "> CREATE TABLE t (a int)\n$ always name=once\nSELECT 1 FROM t HAVING count(*) > 1\n> \
         INSERT INTO t VALUES (1)\n1",
    );
    assert!(
        message.starts_with("s.td:4:1: the rows differ") && !message.contains("tries"),
        "{message}"
    );
}
