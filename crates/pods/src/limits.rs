//! A namespace's LimitRanges, and pods that the API server would refuse.

use k8s_openapi::api::core::v1::LimitRangeItem;
use quotum_api::Quantity;

use crate::{PodResources, ResourceList, combine, resource_list};

#[derive(Default)]
pub struct Range {
    min: ResourceList,
    max: ResourceList,
    pub default_limits: ResourceList,
    pub default_requests: ResourceList,
}

impl Range {
    fn violation(&self, of: &str, amounts: &ResourceList) -> Option<String> {
        amounts.iter().find_map(|(name, amount)| {
            let above =
                self.max.get(name).filter(|max| amount > max).map(|it| ("above the max", it));
            let below =
                self.min.get(name).filter(|min| amount < min).map(|it| ("below the min", it));
            let (side, bound) = above.or(below)?;
            Some(format!("{of} asks for {amount} of {name}, which is {side}imum of {bound}"))
        })
    }
}

#[derive(Default)]
pub struct Limits {
    pub container: Range,
    pub pod: Range,
}

impl Limits {
    /// Merges LimitRanges into the tightest bounds and the largest defaults, since the API server applies several in no
    /// fixed order.
    pub fn merge<'a>(items: impl Iterator<Item = &'a LimitRangeItem>) -> Self {
        let mut limits = Self::default();
        for item in items {
            let range = match &*item.type_ {
                "Container" => &mut limits.container,
                "Pod" => &mut limits.pod,
                _ => continue,
            };
            combine(&mut range.min, &resource_list(&item.min), Quantity::max);
            combine(&mut range.max, &resource_list(&item.max), Quantity::min);
            combine(&mut range.default_limits, &resource_list(&item.default), Quantity::max);
            let requests = resource_list(&item.default_request);
            combine(&mut range.default_requests, &requests, Quantity::max);
        }
        limits
    }

    /// Checks a pod against the bounds. `pod` has its defaults filled in, and `total` is its total.
    pub fn check(&self, pod: &PodResources, total: &ResourceList) -> Result<(), String> {
        let containers = pod.init.iter().chain(&pod.containers);
        for container in containers.clone().chain(&pod.pod_level) {
            for (name, request) in &container.requests {
                if let Some(limit) = container.limits.get(name).filter(|limit| request > limit) {
                    return Err(format!(
                        "resources validation failed: a request for {request} of {name} exceeds its limit of {limit}"
                    ));
                }
            }
        }
        let mut amounts = containers.flat_map(|it| [&it.requests, &it.limits]);
        let violation = (amounts.find_map(|it| self.container.violation("a container", it)))
            .or_else(|| self.pod.violation("the pod", total));
        violation.map_or(Ok(()), |it| {
            Err(format!("resources didn't satisfy LimitRange constraints: {it}"))
        })
    }
}
