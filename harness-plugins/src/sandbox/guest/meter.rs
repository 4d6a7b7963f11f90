//! Holds a guest to its time and its memory.

use std::{
    cell::Cell,
    ptr,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use rquickjs::{
    Context,
    allocator::{Allocator, RustAllocator},
    qjs,
};

use crate::sandbox::wire::{Budget, Overrun};

/// On a full heap the interrupt could not be made, and a script can catch what is thrown instead.
const ROOM_TO_INTERRUPT: usize = 256 << 10;
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);

/// The host's word that a guest's thread is to end.
#[derive(Default)]
pub(in crate::sandbox) struct Halt(AtomicBool);

impl Halt {
    pub(in crate::sandbox) fn set(&self) {
        self.0.store(true, Relaxed);
    }
}

pub(super) struct Meter {
    budget: Budget,
    halt: Arc<Halt>,
    /// The reading of [`cpu_time`] at which the slice ends.
    deadline: Cell<Option<Duration>>,
    used: Cell<usize>,
    limit: Cell<usize>,
    /// Once set, it stays: a script that catches the error has overrun all the same.
    overrun: Cell<Option<Overrun>>,
}

impl Meter {
    pub(super) fn new(budget: Budget, halt: Arc<Halt>) -> Self {
        let (deadline, used, overrun) = Default::default();
        Self { budget, halt, deadline, used, limit: budget.memory.into(), overrun }
    }

    pub(super) fn begin_slice(&self) {
        self.deadline.set(Some(cpu_time() + self.budget.slice));
    }

    pub(super) fn overrun(&self) -> Option<Overrun> {
        self.overrun.get()
    }

    pub(super) fn is_halted(&self) -> bool {
        self.halt.0.load(Relaxed)
    }

    /// Has the engine of `context` ask this meter, now and then, whether to go on. While
    /// the answer is yes, `heartbeat` is called, since a slice can take long on a busy machine.
    #[expect(unsafe_code, reason = "the safe call takes a lock that the running script holds")]
    pub(super) fn watch(self: Rc<Self>, context: &Context, heartbeat: impl Fn() + 'static) {
        let mut last_heartbeat = Instant::now();
        let (engine, mut has_interrupted) = (context.get_runtime_ptr(), false);
        context.runtime().set_interrupt_handler(Some(Box::new(move || {
            if self.is_halted() || self.deadline.get().is_some_and(|end| cpu_time() >= end) {
                self.record(Overrun::Time);
            }
            if self.overrun().is_none() {
                if last_heartbeat.elapsed() >= HEARTBEAT_INTERVAL {
                    heartbeat();
                    last_heartbeat = Instant::now();
                }
                // The engine collects cycles once its heap has grown by half, which can be too late.
                let halfway = self.used.get().midpoint(self.budget.memory) as qjs::size_t;
                // SAFETY: that very engine is calling, and this only changes a number in it.
                unsafe {
                    qjs::JS_SetGCThreshold(engine, qjs::JS_GetGCThreshold(engine).min(halfway))
                };
                return false;
            }
            self.limit.set(self.budget.memory.saturating_add(ROOM_TO_INTERRUPT));
            // `new Promise` swallows an interrupt, so a loop around it would go on for ever. With
            // no stack it can call nothing, and the next interrupt reaches the loop itself.
            if std::mem::replace(&mut has_interrupted, true) {
                // SAFETY: that very engine is calling, and this only stores a number in it.
                unsafe { qjs::JS_SetMaxStackSize(engine, 1) };
            }
            true
        })));
    }

    fn record(&self, overrun: Overrun) {
        self.overrun.set(self.overrun().or(Some(overrun)));
    }

    fn admits(&self, bytes: usize) -> bool {
        let fits = self.used.get().saturating_add(bytes) <= self.limit.get();
        if !fits && self.overrun().is_none() {
            self.record(Overrun::Memory);
            // The error that says where it happened needs room too.
            self.limit.set(self.budget.memory.saturating_add(ROOM_TO_INTERRUPT / 2));
        }
        fits
    }
}

/// What this thread has used. By the clock, a script would pay for the work of its neighbours.
#[cfg(unix)]
fn cpu_time() -> Duration {
    let used = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    used.try_into().unwrap_or_default()
}

#[cfg(not(unix))]
fn cpu_time() -> Duration {
    thread_local!(static START: Instant = Instant::now());
    START.with(Instant::elapsed)
}

/// QuickJS has a limit of its own, but does not tell the host when a script has hit it.
pub(super) struct Heap(pub(super) Rc<Meter>);

#[expect(unsafe_code, reason = "an allocator is the only place to see a refused allocation")]
impl Heap {
    /// Makes a block of `bytes` in place of one of `freed`, if the budget allows.
    fn metered(&self, bytes: usize, freed: usize, make: impl FnOnce() -> *mut u8) -> *mut u8 {
        let block =
            if self.0.admits(bytes.saturating_sub(freed)) { make() } else { ptr::null_mut() };
        if !block.is_null() {
            // SAFETY: each `make` gives null, or a block that `RustAllocator` has just made.
            let size = unsafe { RustAllocator::usable_size(block) };
            self.0.used.set(self.0.used.get() + size - freed);
        }
        block
    }
}

// SAFETY: every block comes from `RustAllocator` and goes back to it unchanged. This only counts
// them, and answers null, which QuickJS takes for lack of memory.
#[expect(unsafe_code, reason = "an allocator is the only place to see a refused allocation")]
unsafe impl Allocator for Heap {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.metered(size, 0, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.metered(count.saturating_mul(size), 0, || RustAllocator.calloc(count, size))
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        // SAFETY: the caller promises a live block of this allocator.
        unsafe {
            self.0.used.set(self.0.used.get() - Self::usable_size(block));
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: the caller promises a live block of this allocator.
        unsafe {
            self.metered(size, Self::usable_size(block), || RustAllocator.realloc(block, size))
        }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        // SAFETY: the caller promises a live block of this allocator.
        unsafe { RustAllocator::usable_size(block) }
    }
}
