//! Reading the annotations with which a pod asks for part of a GPU.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Measure;
use super::ask::{Portion, SIDES, WHOLE};
use super::names::*;
use crate::Quantity;
use crate::meta::annotation;

const MAX_COUNT: i64 = 128;
pub(super) const AMOUNTS: [&str; 4] = [TFLOPS_REQUEST, VRAM_REQUEST, TFLOPS_LIMIT, VRAM_LIMIT];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Malformed {
    pub annotation: &'static str,
    pub message: String,
}

pub(super) fn malformed<T>(annotation: &'static str, message: String) -> Result<T, Malformed> {
    Err(Malformed { annotation, message })
}

pub(super) struct Annotations<'a>(pub &'a ObjectMeta);

impl<'a> Annotations<'a> {
    /// The value of an annotation. An empty one is absent, as it is to TensorFusion.
    pub fn text(&self, key: &str) -> Option<&'a str> {
        annotation(self.0, key).map(str::trim).filter(|it| !it.is_empty())
    }

    pub fn partition(&self) -> Option<&'a str> {
        self.text(PARTITION).filter(|_| self.text(ISOLATION) == Some("partitioned"))
    }

    fn quantity(&self, key: &'static str) -> Result<Option<Quantity>, Malformed> {
        let Some(text) = self.text(key) else { return Ok(None) };
        match text.parse::<Quantity>() {
            Ok(quantity) if quantity.is_negative() => {
                malformed(key, format!("{text:?} is negative"))
            }
            Ok(quantity) => Ok(Some(quantity)),
            Err(_) => {
                malformed(key, format!("{text:?} is not a quantity, such as 10, 500m or 8Gi"))
            }
        }
    }

    fn share(&self, key: &'static str) -> Result<Option<Portion>, Malformed> {
        match self.quantity(key)?.map(Quantity::ceil_milli) {
            Some(share) if share > WHOLE => malformed(key, "must be from 0 to 100".into()),
            share => Ok(share.map(Portion::Share)),
        }
    }

    /// What the annotations ask of each GPU, by measure. A limit of zero is no limit, and TFLOPS override a percentage.
    pub fn portions(&self) -> Result<[Option<Portion>; 4], Malformed> {
        use Portion::{Amount, Share};
        let mut all = [None; 4];
        for (measure, key) in Measure::ALL.into_iter().zip(AMOUNTS) {
            all[measure as usize] = self.quantity(key)?.map(|it| Amount(measure.amount(it)));
        }
        let (request, limit) = (self.share(PERCENT_REQUEST)?, self.share(PERCENT_LIMIT)?);
        let [tflops_request, _, tflops_limit, vram_limit] = &mut all;
        tflops_limit.take_if(|it| *it == Amount(0));
        vram_limit.take_if(|it| *it == Amount(0));
        tflops_request
            .take_if(|it| *it == Amount(0) && request.is_some() && tflops_limit.is_none());
        *tflops_request = tflops_request.or(request.filter(|_| tflops_limit.is_none()));
        *tflops_limit = tflops_limit.or(limit.filter(|it| *it != Share(0)));
        for (request, limit) in SIDES {
            match [request, limit].map(|it| all[it as usize]) {
                [Some(Amount(low)), Some(Amount(high))] if low > high => {
                    return malformed(
                        AMOUNTS[request as usize],
                        format!("exceeds {}", AMOUNTS[limit as usize]),
                    );
                }
                [Some(Share(low)), Some(Share(high))] if low > high => {
                    return malformed(PERCENT_REQUEST, format!("exceeds {PERCENT_LIMIT}"));
                }
                _ => {}
            }
        }
        Ok(all)
    }

    pub fn count(&self) -> Result<Option<i64>, Malformed> {
        let is_in_range = |count: &i64| (1..=MAX_COUNT).contains(count);
        let count = self.text(GPU_COUNT).map(|text| match text.parse().ok().filter(is_in_range) {
            Some(count) => Ok(count),
            None => malformed(
                GPU_COUNT,
                format!("{text:?} is not a whole number from 1 to {MAX_COUNT}"),
            ),
        });
        let indices = self.text(GPU_INDICES).map(|text| {
            let all: Option<BTreeSet<u32>> =
                text.split(',').map(|it| it.trim().parse().ok()).collect();
            match all.map(|it| it.len() as i64).filter(is_in_range) {
                Some(count) => Ok(count),
                None => malformed(
                    GPU_INDICES,
                    format!("{text:?} is not 1 to {MAX_COUNT} device numbers, separated by commas"),
                ),
            }
        });
        Ok(indices.transpose()?.or(count.transpose()?))
    }
}
