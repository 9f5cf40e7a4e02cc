//! A worker's facts that have a figure for each operator or channel, in a few bytes each.

use super::activity::{Activity, OperatorActivity, Rise, Stretch};
use super::costs::OperatorCost;
use super::facts::replace;
use super::labels::{Labels, pack_numbers, unpack_numbers};
use super::observation::{Facts, Observation};
use super::operator_name::OperatorName;

/// What few of an activity's rows have.
#[derive(Clone, Debug, PartialEq)]
struct Extra {
    row: usize,
    stretch: Option<Box<Stretch>>,
    rise: Option<Box<Rise>>,
}

#[derive(Clone, Debug, PartialEq)]
struct PackedActivity {
    /// Without its operators.
    period: Activity,
    /// As costs, with what is held in place of the peaks.
    rows: Box<[u8]>,
    extras: Box<[Extra]>,
}

impl PackedActivity {
    fn new(mut period: Activity, labels: &mut Labels) -> Self {
        let (mut costs, mut extras) = (Vec::new(), Vec::new());
        for (row, it) in std::mem::take(&mut period.operators).into_iter().enumerate() {
            let OperatorName { operator, address, location, context } = it.name;
            costs.push(OperatorCost {
                operator_id: it.operator_id,
                operator,
                address,
                location,
                context,
                busy_micros: it.busy_micros,
                longest_step_micros: 0,
                records_in: it.records_in,
                records_out: it.records_out,
                peak_records: it.records,
                peak_bytes: it.bytes,
            });
            if it.stretch.is_some() || it.rise.is_some() {
                extras.push(Extra { row, stretch: it.stretch, rise: it.rise });
            }
        }
        Self { period, rows: labels.pack(&costs), extras: extras.into() }
    }

    fn unpack(&self, labels: &Labels) -> Activity {
        let mut operators =
            Vec::from_iter(labels.unpack(&self.rows).into_iter().map(OperatorActivity::from));
        for Extra { row, stretch, rise } in self.extras.iter().cloned() {
            (operators[row].stretch, operators[row].rise) = (stretch, rise);
        }
        Activity { operators, ..self.period.clone() }
    }
}

/// Its peaks stand for what it holds.
impl From<OperatorCost> for OperatorActivity {
    fn from(cost: OperatorCost) -> Self {
        let OperatorCost { operator, address, location, context, .. } = cost;
        Self {
            operator_id: cost.operator_id,
            name: OperatorName { operator, address, location, context },
            busy_micros: cost.busy_micros,
            records_in: cost.records_in,
            records_out: cost.records_out,
            records: cost.peak_records,
            bytes: cost.peak_bytes,
            stretch: None,
            rise: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Packed {
    costs: Option<Box<[u8]>>,
    activity: Option<Box<PackedActivity>>,
    channel_records: Option<Box<[u8]>>,
}

impl Packed {
    /// Moves those facts out of `observation`, and returns the ones that this changed.
    pub fn take(&mut self, observation: &mut Observation, labels: &mut Labels) -> Facts {
        let costs = observation.operators.take().map(|operators| labels.pack(&operators));
        let activity = observation.activity.take().map(|it| PackedActivity::new(it, labels).into());
        let records = observation.channel_records.take().map(pack_numbers);
        let changes = [
            (replace(&mut self.costs, costs), Facts::OPERATORS),
            (replace(&mut self.activity, activity), Facts::ACTIVITY),
            (replace(&mut self.channel_records, records), Facts::CHANNEL_RECORDS),
        ];
        let changed = changes.into_iter().filter(|(has_changed, _)| *has_changed);
        changed.fold(Facts::NONE, |all, (_, facts)| all | facts)
    }

    pub fn unpack(&self, facts: Facts, labels: &Labels) -> Observation {
        let costs = self.costs.as_ref().filter(|_| facts.overlaps(Facts::OPERATORS));
        let activity = self.activity.as_ref().filter(|_| facts.overlaps(Facts::ACTIVITY));
        let records =
            self.channel_records.as_ref().filter(|_| facts.overlaps(Facts::CHANNEL_RECORDS));
        Observation {
            operators: costs.map(|costs| labels.unpack(costs)),
            activity: activity.map(|activity| activity.unpack(labels)),
            channel_records: records.map(|records| unpack_numbers(records)),
            ..Default::default()
        }
    }

    /// The memory that it holds outside itself.
    pub fn heap_bytes(&self) -> usize {
        let activity = self.activity.as_ref().map_or(0, |activity| {
            let extra = size_of::<Extra>() + size_of::<Stretch>() + size_of::<Rise>();
            size_of::<PackedActivity>() + activity.rows.len() + extra * activity.extras.len()
        });
        activity + self.costs.iter().chain(&self.channel_records).map(|it| it.len()).sum::<usize>()
    }
}
