use std::collections::VecDeque;

/// The newest items, as many as are within both `ITEMS` and `BYTES`. It has no gap, so after an item
/// that is too large it is empty.
pub(super) struct Recent<T, const ITEMS: usize, const BYTES: usize> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
}

impl<T, const ITEMS: usize, const BYTES: usize> Default for Recent<T, ITEMS, BYTES> {
    fn default() -> Self {
        Self { items: VecDeque::new(), bytes: 0 }
    }
}

impl<T, const ITEMS: usize, const BYTES: usize> Recent<T, ITEMS, BYTES> {
    pub(super) fn len(&self) -> usize {
        self.items.len()
    }

    pub(super) fn push(&mut self, item: T, bytes: usize) {
        self.bytes += bytes;
        while (self.items.len() == ITEMS || self.bytes > BYTES)
            && let Some((_, freed)) = self.items.pop_front()
        {
            self.bytes -= freed;
        }
        match bytes <= BYTES {
            true => self.items.push_back((item, bytes)),
            false => self.bytes = 0,
        }
    }

    /// The newest is number 1.
    pub(super) fn nth_last(&self, number: usize) -> Option<&T> {
        self.items.get(self.len().checked_sub(number)?).map(|(item, _)| item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_newest_within_both_limits_and_with_no_gap() {
        let mut recent = Recent::<usize, 3, 100>::default();
        let mut after = |bytes| {
            recent.push(bytes, bytes);
            Vec::from_iter((1..).map_while(|number| recent.nth_last(number).copied()))
        };
        assert_eq!([1, 2, 3, 4].map(&mut after)[3], [4, 3, 2]);
        assert_eq!(after(95), [95, 4]);
        assert!(after(101).is_empty());
        assert_eq!(after(100), [100]);
    }
}
