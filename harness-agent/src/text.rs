/// `text` if it has at most `limit` bytes, or else its start and `marker`, together within that.
pub(crate) fn clip(text: &str, limit: usize, marker: &str) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    [&text[..text.floor_char_boundary(limit.saturating_sub(marker.len()))], marker].concat()
}
