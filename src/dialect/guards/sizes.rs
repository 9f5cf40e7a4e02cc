//! Measures arrays by what a copy of their values would take.

use arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;

/// Bytes in a cell, beside any text or list that it has.
pub(super) const CELL_BYTES: usize = 16;

/// Whether all values of the type have one small size.
pub(super) fn is_fixed(ty: &DataType) -> bool {
    ty.is_primitive() || matches!(ty, DataType::Boolean | DataType::Null)
}

/// The bytes of all its values. Many views of one text count it many times.
pub(super) fn total(array: &dyn Array) -> usize {
    fn span<O: OffsetSizeTrait>(offsets: &OffsetBuffer<O>) -> usize {
        offsets[offsets.len() - 1].as_usize() - offsets[0].as_usize()
    }
    let beside_cells = match array.data_type() {
        ty if is_fixed(ty) => return ty.primitive_width().unwrap_or(1) * array.len(),
        DataType::Utf8View if array.as_string_view().data_buffers().is_empty() => 0,
        DataType::Utf8View => array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => array.as_binary_view().total_buffer_bytes_used(),
        DataType::Utf8 => span(array.as_string::<i32>().offsets()),
        DataType::LargeUtf8 => span(array.as_string::<i64>().offsets()),
        DataType::Binary => span(array.as_binary::<i32>().offsets()),
        DataType::List(_) | DataType::LargeList(_) => items(array).map_or(0, |all| total(&all.0)),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|own| total(own)).sum(),
        DataType::Dictionary(..) => widths(array).1.saturating_mul(array.len()),
        _ => array.to_data().get_slice_memory_size().unwrap_or(0),
    };
    beside_cells + CELL_BYTES * array.len()
}

/// The bytes that it holds, leaving out what lies beside a slice.
pub(super) fn held(array: &dyn Array) -> usize {
    total(array).min(array.get_buffer_memory_size())
}

/// Bounds on the bytes of any one value, beside its cell.
pub(super) fn widths(array: &dyn Array) -> (usize, usize) {
    fn range(all: impl Iterator<Item = usize>) -> (usize, usize) {
        let both = all.map(|one| (one, one)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        both.unwrap_or_default()
    }
    let widest = |array: &ArrayRef| widths(array).1 + CELL_BYTES;
    match array.data_type() {
        ty if is_fixed(ty) => (0, 0),
        DataType::Utf8View => range(array.as_string_view().lengths().map(|own| own as usize)),
        DataType::BinaryView => range(array.as_binary_view().lengths().map(|own| own as usize)),
        DataType::Utf8 => range(array.as_string::<i32>().offsets().lengths()),
        DataType::LargeUtf8 => range(array.as_string::<i64>().offsets().lengths()),
        DataType::Binary => range(array.as_binary::<i32>().offsets().lengths()),
        DataType::Struct(_) => (0, array.as_struct().columns().iter().map(widest).sum()),
        DataType::Dictionary(..) => widths(array.as_any_dictionary().values()),
        _ => match items(array) {
            Some((all, longest)) => (0, longest.saturating_mul(widest(&all)).min(total(&all))),
            None => (0, total(array)),
        },
    }
}

/// The items of an array of lists, and how many the longest list has.
pub(super) fn items(array: &dyn Array) -> Option<(ArrayRef, usize)> {
    fn of<O: OffsetSizeTrait>(array: &dyn Array) -> Option<(ArrayRef, usize)> {
        let lists = array.as_list_opt::<O>()?;
        let [first, last] = [0, lists.len()].map(|at| lists.offsets()[at].as_usize());
        let longest = lists.offsets().lengths().max().unwrap_or(0);
        Some((lists.values().slice(first, last - first), longest))
    }
    let fixed = array.as_fixed_size_list_opt();
    let fixed = fixed.map(|lists| (lists.values().clone(), lists.value_length() as usize));
    of::<i32>(array).or_else(|| of::<i64>(array)).or(fixed)
}
