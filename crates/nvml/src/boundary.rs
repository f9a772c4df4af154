//! Where C calls in: exported symbols, and the caller's pointers.
//!
//! Rust code cannot make the pointer types here. Each comes from a caller, who promises under
//! NVML's contract that it is null or good for the size that goes with it.

#![allow(unsafe_code, reason = "this is the C boundary")]

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{self, Error, Result};

/// Exports functions, each under one or more names. A body gives a [`Result`].
macro_rules! export {
    (@named [$($name:ident)+] $parameters:tt $body:block) => {
        $(export!(@one $name $parameters $body);)+
    };
    (@one $name:ident ($($parameter:tt: $type:ty),* $(,)?) $body:block) => {
        #[allow(unsafe_code, reason = "this is the C boundary")]
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $type),*) -> u32 {
            $crate::boundary::guard(|| $body)
        }
    };
    ($($(#[doc = $note:literal])* fn $($name:ident)|+ ($($parameters:tt)*) $body:block)*) => {
        $(export!(@named [$($name)+] ($($parameters)*) $body);)*
    };
}

pub fn guard(call: impl FnOnce() -> Result) -> u32 {
    error::code(catch_unwind(AssertUnwindSafe(call)).unwrap_or(Err(Error::Unknown)))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlErrorString(code: u32) -> *const c_char {
    error::message(code).as_ptr()
}

/// A caller's pointer to which one answer is written.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn put(&self, value: T) -> Result {
        // SAFETY: the caller has room for a `T`.
        unsafe { checked(self.0)?.write_unaligned(value) };
        Ok(())
    }
}

/// A struct or count whose first fields, the `Question`, the caller has filled in.
#[repr(transparent)]
pub struct InOut<Question>(*mut Question);

impl<Question: Copy> InOut<Question> {
    pub fn get(&self) -> Result<Question> {
        // SAFETY: the caller has written it, and it is made of integers.
        Ok(unsafe { checked(self.0)?.read_unaligned() })
    }
}

impl InOut<u32> {
    pub fn set(&self, count: u32) -> Result {
        Out(self.0).put(count)
    }
}

/// A struct that begins with its version, which says how large it is.
#[repr(transparent)]
pub struct Versioned(*mut u32);

impl Versioned {
    /// Writes the answer. It fails unless the caller has asked for this `revision` of `T`.
    pub fn put<T>(&self, revision: u32, with_version: impl FnOnce(u32) -> T) -> Result {
        Out(self.0.cast()).put(with_version(self.check::<T>(revision)?))
    }

    /// The field after the version, in a `T` of this `revision`.
    pub fn argument<T>(&self, revision: u32) -> Result<u32> {
        const { assert!(size_of::<T>() >= size_of::<[u32; 2]>()) };
        self.check::<T>(revision)?;
        InOut(self.0.wrapping_add(1)).get()
    }

    fn check<T>(&self, revision: u32) -> Result<u32> {
        let version = revision << 24 | size_of::<T>() as u32;
        (InOut(self.0).get()? == version).then_some(version).ok_or(Error::ArgumentVersionMismatch)
    }
}

/// A caller's array. Every method takes the length that the caller gave with it.
#[repr(transparent)]
pub struct Array<T>(*mut T);

impl<T> Array<T> {
    pub fn fill(&self, length: u32, items: impl IntoIterator<Item = T>) -> Result {
        let start = checked(self.0)?;
        let mut places =
            (0..length as usize).map(|index| Out(start.wrapping_add(index))).zip(items);
        places.try_for_each(|(place, item)| place.put(item))
    }

    /// Writes a list by NVML's protocol: `count` comes in as the room that there is, and goes out as the room that is
    /// needed.
    pub fn list(&self, count: &InOut<u32>, items: Vec<T>) -> Result {
        let (room, need) = (count.get()?, items.len() as u32);
        count.set(need)?;
        match need {
            0 => Ok(()),
            _ if need > room => Err(Error::InsufficientSize),
            _ => self.fill(room, items),
        }
    }

    /// Replaces each item by the answer to the `Question` that it begins with.
    pub fn answer<Question: Copy>(&self, length: u32, answer: impl Fn(Question) -> T) -> Result {
        const { assert!(size_of::<Question>() <= size_of::<T>()) };
        let start = checked(self.0)?;
        (0..length as usize)
            .map(|index| start.wrapping_add(index))
            .try_for_each(|item| Out(item).put(answer(InOut(item.cast::<Question>()).get()?)))
    }
}

/// A buffer for a string.
pub type Text = Array<u8>;

impl Text {
    /// Writes a string. An empty one is one that the profile leaves out, and so is not supported.
    pub fn put(&self, length: u32, text: &str) -> Result {
        checked(self.0)?;
        match text.len() {
            0 => Err(Error::NotSupported),
            bytes if bytes >= length as usize => Err(Error::InsufficientSize),
            _ => self.fill(length, text.bytes().chain([0])),
        }
    }
}

/// A string from the caller.
#[repr(transparent)]
pub struct Argument(*mut c_char);

impl Argument {
    pub fn get(&self) -> Result<&str> {
        // SAFETY: it ends in a zero, and outlives the call.
        unsafe { CStr::from_ptr(checked(self.0)?) }.to_str().map_err(|_| Error::InvalidArgument)
    }
}

fn checked<T>(pointer: *mut T) -> Result<*mut T> {
    if pointer.is_null() { Err(Error::InvalidArgument) } else { Ok(pointer) }
}
