//! The most memory that this process has held.

pub fn mebibytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("benchmarks run on Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kibibytes = line.and_then(|it| it.trim_end_matches("kB").trim().parse::<u64>().ok());
    kibibytes.expect("a peak in kB") / 1024
}
