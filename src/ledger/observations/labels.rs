//! Packs operators' costs in a few bytes each. An episode's workers share one copy of the names.

use super::costs::OperatorCost;

/// Seven bits to a byte.
pub(super) fn pack_numbers(numbers: impl IntoIterator<Item = u64>) -> Box<[u8]> {
    let mut bytes = Vec::new();
    for mut number in numbers {
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
    }
    bytes.as_slice().into()
}

pub(super) fn unpack_numbers(bytes: &[u8]) -> Box<[u64]> {
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |n, byte| n << 7 | u64::from(byte & 0x7f));
    bytes.split_inclusive(|byte| *byte < 0x80).map(number).collect()
}

/// Each operator's name, address, location and context, with a zero after each. None has a zero.
#[derive(Clone, Debug, Default)]
pub(super) struct Labels(pub String);

impl Labels {
    fn add(&mut self, cost: &OperatorCost) -> usize {
        let [address, location, context] = [&cost.address, &cost.location, &cost.context]
            .map(|text| text.as_deref().unwrap_or_default());
        let label = format!("{}\0{address}\0{location}\0{context}\0", cost.operator);
        self.0.find(&label).unwrap_or_else(|| {
            self.0.push_str(&label);
            self.0.len() - label.len()
        })
    }

    /// Eight numbers for each operator.
    pub fn pack(&mut self, costs: &[OperatorCost]) -> Box<[u8]> {
        let or_zero = |n: Option<u64>| n.map_or(0, |n| n.saturating_add(1));
        let bytes = pack_numbers(costs.iter().flat_map(|cost| {
            [
                self.add(cost) as u64,
                or_zero(cost.operator_id),
                cost.busy_micros,
                cost.longest_step_micros,
                cost.records_in,
                or_zero(cost.peak_records),
                or_zero(cost.records_out),
                or_zero(cost.peak_bytes),
            ]
        }));
        self.0.shrink_to_fit();
        bytes
    }

    pub fn unpack(&self, bytes: &[u8]) -> Vec<OperatorCost> {
        let numbers = unpack_numbers(bytes);
        let cost =
            |&[label, id, busy_micros, longest_step_micros, records_in, rest @ ..]: &[u64; 8]| {
                let [peak_records, records_out, peak_bytes] =
                    rest.map(|number| number.checked_sub(1));
                let mut texts = self.0.get(label as usize..).unwrap_or_default().split('\0');
                let mut text = || texts.next().filter(|text| !text.is_empty()).map(String::from);
                OperatorCost {
                    operator_id: id.checked_sub(1),
                    operator: text().unwrap_or_default(),
                    address: text(),
                    location: text(),
                    context: text(),
                    busy_micros,
                    longest_step_micros,
                    records_in,
                    peak_records,
                    records_out,
                    peak_bytes,
                }
            };
        numbers.as_chunks().0.iter().map(cost).collect()
    }
}
