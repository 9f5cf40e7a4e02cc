//! Places in a program's source, as text: `file:line`, or else a function's name.

use super::facts::cut;

/// Bytes in a place, or in what tells an operator apart without one.
const PLACE_BYTES: usize = 160;
/// The most places in a stack.
pub(crate) const STACK_FRAMES: usize = 8;

/// Whether a place has a line, and is not just a function's name.
pub(crate) fn has_line(place: &str) -> bool {
    place.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok())
}

/// Shortens a place from its start, since its end says most. An empty one is none.
pub(super) fn bound_place(place: &mut Option<String>) {
    place.take_if(|text| text.trim().is_empty());
    if let Some(text) = place {
        text.drain(..text.ceil_char_boundary(text.len().saturating_sub(PLACE_BYTES)));
        cut(text, PLACE_BYTES);
    }
}

/// Keeps the first places of a stack, which has one to a line.
pub(super) fn bound_stack(stack: &mut Option<String>) {
    let places = stack.iter().flat_map(|stack| stack.lines()).filter_map(|line| {
        let mut place = Some(line.to_owned());
        bound_place(&mut place);
        place
    });
    let places = Vec::from_iter(places.take(STACK_FRAMES));
    *stack = (!places.is_empty()).then(|| places.join("\n"));
}

pub(super) fn bound_context(context: &mut Option<String>) {
    context.take_if(|text| text.trim().is_empty());
    if let Some(text) = context {
        cut(text, PLACE_BYTES);
    }
}
