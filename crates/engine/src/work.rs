//! A count of the engine's smallest steps, by which a test can tell how cost grows without taking any time.

use std::cell::Cell;

thread_local! {
    static STEPS: Cell<u64> = const { Cell::new(0) };
}

/// The steps that engines have taken on this thread. A step is a look at one quota, share, holder, equivalence class,
/// node or domain.
pub fn steps_taken() -> u64 {
    STEPS.get()
}

#[inline]
pub(crate) fn count_steps(steps: usize) {
    STEPS.set(STEPS.get().wrapping_add(steps as u64));
}
