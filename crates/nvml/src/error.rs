//! NVML's return codes.

use std::ffi::CStr;

pub type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    Uninitialized = 1,
    InvalidArgument = 2,
    NotSupported = 3,
    NoPermission = 4,
    NotFound = 6,
    InsufficientSize = 7,
    DriverNotLoaded = 9,
    Timeout = 10,
    CorruptedInforom = 14,
    GpuIsLost = 15,
    LibraryVersionMismatch = 18,
    ArgumentVersionMismatch = 25,
    Unknown = 999,
}

pub fn code(result: Result) -> u32 {
    result.map_or_else(|error| error as u32, |()| 0)
}

pub fn message(code: u32) -> &'static CStr {
    let messages = [
        (Ok(()), c"Success"),
        (Err(Error::Uninitialized), c"Uninitialized"),
        (Err(Error::InvalidArgument), c"Invalid Argument"),
        (Err(Error::NotSupported), c"Not Supported"),
        (Err(Error::NoPermission), c"Insufficient Permissions"),
        (Err(Error::NotFound), c"Not Found"),
        (Err(Error::InsufficientSize), c"Insufficient Size"),
        (Err(Error::DriverNotLoaded), c"Driver Not Loaded"),
        (Err(Error::Timeout), c"Timeout"),
        (Err(Error::CorruptedInforom), c"Corrupted infoROM"),
        (Err(Error::GpuIsLost), c"GPU is lost"),
        (Err(Error::LibraryVersionMismatch), c"Driver/library version mismatch"),
        (Err(Error::ArgumentVersionMismatch), c"Argument version mismatch"),
    ];
    let known = messages.into_iter().find(|(result, _)| self::code(*result) == code);
    known.map_or(c"Unknown Error", |(_, message)| message)
}

/// A value from a profile. What a profile leaves out is not supported, as on a board that lacks it.
pub fn given<T>(value: Option<T>) -> Result<T> {
    value.ok_or(Error::NotSupported)
}

/// A figure from a profile, in which zero stands for one that was left out.
pub fn positive(value: impl Into<i64>) -> Result<u32> {
    given(Some(unsigned(value)).filter(|it| *it > 0))
}

/// The nearest figure that NVML can report.
pub fn unsigned(value: impl Into<i64>) -> u32 {
    value.into().clamp(0, u32::MAX.into()) as u32
}
