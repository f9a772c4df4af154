//! How near a GPU is to the others, to processors and to memory.

use std::ffi::c_ulong;

use quotum_api::mokka::RackGpu;

use crate::boundary::{Array, InOut, Out};
use crate::device::{Device, Handle};
use crate::error::{Error, Result, given, positive, unsigned};

const SAME_GPU: u32 = 0;
const SAME_ROOT_COMPLEX: u32 = 30;
const SAME_NUMA_NODE: u32 = 40;
const SAME_MACHINE: u32 = 50;

const SCOPE_NUMA_NODE: u32 = 0;
const SCOPE_SOCKET: u32 = 1;

export! {
    fn nvmlDeviceGetTopologyCommonAncestor(one: Handle, other: Handle, level: Out<u32>) {
        level.put(distance(one.open()?.identity(), other.open()?.identity()))
    }
    fn nvmlDeviceGetTopologyNearestGpus(
        gpu: Handle, level: u32, count: InOut<u32>, nearest: Array<Handle>,
    ) {
        let gpu = gpu.open()?;
        let others = gpu.machine.gpus.iter().enumerate().filter(|(index, other)| {
            *index != gpu.index && distance(gpu.identity(), &other.identity) <= level
        });
        let handles: Vec<_> = others.filter_map(|(index, _)| Handle::of(index).ok()).collect();
        // Unlike the other lists, this one answers a count of zero with success.
        match count.get()? {
            0 => count.set(handles.len() as u32),
            _ => nearest.list(&count, handles),
        }
    }
    fn nvmlDeviceOnSameBoard(one: Handle, other: Handle, answer: Out<i32>) {
        answer.put((one.open()?.index == other.open()?.index).into())
    }

    fn nvmlDeviceGetNumaNodeId(gpu: Handle, node: Out<u32>) {
        node.put(unsigned(gpu.open()?.identity().numa_node))
    }
    fn nvmlDeviceGetMemoryAffinity(gpu: Handle, words: u32, set: Array<c_ulong>, scope: u32) {
        let gpu = gpu.open()?;
        let (own, part) = (gpu.identity(), part_of_machine(scope)?);
        let near = || gpu.machine.gpus.iter().map(|it| &it.identity).filter(|it| part(it) == part(own));
        set.fill(words, bit_set(|node| near().any(|it| i64::from(it.numa_node) == node)))
    }
    fn nvmlDeviceGetCpuAffinity(gpu: Handle, words: u32, set: Array<c_ulong>) {
        set.fill(words, near_cores(&gpu.open()?, SCOPE_SOCKET)?)
    }
    fn nvmlDeviceGetCpuAffinityWithinScope(
        gpu: Handle, words: u32, set: Array<c_ulong>, scope: u32,
    ) {
        set.fill(words, near_cores(&gpu.open()?, scope)?)
    }
}

fn distance(one: &RackGpu, other: &RackGpu) -> u32 {
    if one.index == other.index {
        SAME_GPU
    } else if one.root_complex == other.root_complex {
        SAME_ROOT_COMPLEX
    } else if one.numa_node == other.numa_node {
        SAME_NUMA_NODE
    } else {
        SAME_MACHINE
    }
}

/// A function that gives the number of the NUMA node or the processor that a GPU is attached to.
fn part_of_machine(scope: u32) -> Result<fn(&RackGpu) -> i64> {
    match scope {
        SCOPE_NUMA_NODE => Ok(|gpu| gpu.numa_node.into()),
        SCOPE_SOCKET => Ok(|gpu| gpu.host_processor_index.into()),
        _ => Err(Error::InvalidArgument),
    }
}

/// The bit set of the cores near a GPU. The host's cores are divided evenly among its parts, in order.
fn near_cores(gpu: &Device, scope: u32) -> Result<impl Iterator<Item = c_ulong> + use<>> {
    let (part, host) = (part_of_machine(scope)?, gpu.machine.profile.node.host.as_ref());
    let cores = i64::from(positive(given(given(host)?.cpu.as_ref())?.cores)?);
    let parts = gpu.machine.gpus.iter().map(|it| part(&it.identity)).fold(0, i64::max) + 1;
    let own = part(gpu.identity());
    Ok(bit_set(move |core| core < cores && core * parts / cores == own))
}

/// The words of a bit set. They never end, so the caller takes as many as it has room for.
fn bit_set(has: impl Fn(i64) -> bool) -> impl Iterator<Item = c_ulong> {
    let bits = i64::from(c_ulong::BITS);
    (0..).map(move |word| (0..bits).filter(|bit| has(word * bits + bit)).map(|bit| 1 << bit).sum())
}
