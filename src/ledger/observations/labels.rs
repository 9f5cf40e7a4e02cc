//! Packs operators' costs in a few bytes each. An episode's workers share one copy of the names.

use super::costs::OperatorCost;

/// Each operator's `name`, `address` and a zero after each, end to end. Neither has a zero.
#[derive(Clone, Debug, Default)]
pub(super) struct Labels(pub String);

impl Labels {
    fn add(&mut self, cost: &OperatorCost) -> usize {
        let label = format!("{}\0{}\0", cost.operator, cost.address.as_deref().unwrap_or_default());
        self.0.find(&label).unwrap_or_else(|| {
            self.0.push_str(&label);
            self.0.len() - label.len()
        })
    }

    /// Six numbers for each operator, seven bits to a byte.
    pub fn pack(&mut self, costs: &[OperatorCost]) -> Box<[u8]> {
        let (mut bytes, or_zero) =
            (Vec::new(), |n: Option<u64>| n.map_or(0, |n| n.saturating_add(1)));
        for cost in costs {
            let (label, id, peak) =
                (self.add(cost) as u64, or_zero(cost.operator_id), or_zero(cost.peak_records));
            for mut number in
                [label, id, cost.busy_micros, cost.longest_step_micros, cost.records_in, peak]
            {
                while number >= 0x80 {
                    bytes.push(number as u8 | 0x80);
                    number >>= 7;
                }
                bytes.push(number as u8);
            }
        }
        self.0.shrink_to_fit();
        bytes.as_slice().into()
    }

    pub fn unpack(&self, bytes: &[u8]) -> Vec<OperatorCost> {
        let number =
            |bytes: &[u8]| bytes.iter().rfold(0, |n, byte| n << 7 | u64::from(byte & 0x7f));
        let numbers: Vec<_> = bytes.split_inclusive(|byte| *byte < 0x80).map(number).collect();
        let cost = |&[label, id, busy_micros, longest_step_micros, records_in, peak]: &[u64; 6]| {
            let mut texts = self.0.get(label as usize..).unwrap_or_default().split('\0');
            OperatorCost {
                operator_id: id.checked_sub(1),
                operator: texts.next().unwrap_or_default().into(),
                address: texts.next().filter(|address| !address.is_empty()).map(Into::into),
                busy_micros,
                longest_step_micros,
                records_in,
                peak_records: peak.checked_sub(1),
            }
        };
        numbers.as_chunks().0.iter().map(cost).collect()
    }
}
