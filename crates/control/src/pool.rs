//! A backlog is many copies of a few requests, so each is kept once.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;
use quotum_engine::Shape;

/// A value whose clones share one allocation.
pub(crate) trait Shared: Clone + Eq + Hash {
    fn has_clones(&self) -> bool;
}

impl<T: Eq + Hash> Shared for Arc<T> {
    fn has_clones(&self) -> bool {
        Arc::strong_count(self) > 1
    }
}

impl Shared for Shape {
    fn has_clones(&self) -> bool {
        Shape::has_clones(self)
    }
}

#[derive(Clone)]
pub(crate) struct Pool<T> {
    known: HashSet<T>,
    sweep_at: usize,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { known: HashSet::default(), sweep_at: 0 }
    }
}

impl<T: Shared> Pool<T> {
    pub fn share(&mut self, value: T) -> T {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        if self.known.len() >= self.sweep_at {
            self.known.retain(T::has_clones);
            self.sweep_at = 2 * self.known.len() + 16;
        }
        self.known.insert(value.clone());
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_use_is_shared_and_the_rest_is_let_go() {
        let mut pool = Pool::default();
        let kept = pool.share(Arc::new(0));
        (1..1000).for_each(|it| drop(pool.share(Arc::new(it))));
        assert!(Arc::ptr_eq(&kept, &pool.share(Arc::new(0))));
        assert!(pool.known.len() < 20);
    }
}
