//! The shapes of the charts, in a square of 100 that the page stretches.

use std::fmt::Write;

use jiff::Timestamp;
use quotum_views::{Series, Timeline};

/// How many series get a colour of their own, which is as many as the style sheet has. The rest share one more.
const COLOURS: usize = 7;
const MAX_PANELS: usize = 24;

pub struct Layer {
    pub name: String,
    pub colour: usize,
    pub area: String,
}

pub struct Chart {
    pub title: String,
    pub note: String,
    pub layers: Vec<Layer>,
    pub quota: String,
    /// The labels of the vertical axis, from the top down.
    pub levels: [String; 3],
}

pub struct Charts {
    pub all: Chart,
    pub teams: Vec<Chart>,
    pub times: [String; 3],
}

impl Charts {
    pub fn of(timeline: &Timeline) -> Option<Self> {
        let (first, last) = (*timeline.times.first()?, *timeline.times.last()?);
        let total = |it: &Series| it.used.iter().sum::<f64>();
        let mut teams: Vec<_> = timeline.teams.iter().collect();
        teams.sort_by(|a, b| total(b).total_cmp(&total(a)));
        let mut stack: Vec<_> =
            teams.iter().take(COLOURS).map(|it| (it.name.clone(), it.used.clone())).collect();
        let rest = teams.get(COLOURS..).filter(|it| !it.is_empty());
        stack.extend(rest.map(|rest| {
            let sums =
                (0..timeline.capacity.len()).map(|at| rest.iter().map(|it| it.used[at]).sum());
            (format!("{} more", rest.len()), sums.collect())
        }));
        let xs: Vec<_> = timeline
            .times
            .iter()
            .map(|it| 100.0 * (it - first) as f64 / (last - first).max(1) as f64)
            .collect();
        let panels = teams.iter().take(MAX_PANELS).enumerate().map(|(at, it)| {
            chart(
                it.name.clone(),
                &xs,
                &[(it.name.clone(), it.used.clone())],
                at.min(COLOURS),
                &it.quota,
            )
        });
        let format = if last - first < 3600 { "%H:%M:%S" } else { "%b %-d, %H:%M" };
        let time = |it| {
            Timestamp::from_second(it).map(|it| it.strftime(format).to_string()).unwrap_or_default()
        };
        Some(Self {
            all: chart("All teams".into(), &xs, &stack, 0, &timeline.capacity),
            teams: panels.collect(),
            times: [first, first.midpoint(last), last].map(time),
        })
    }
}

fn chart(
    title: String,
    xs: &[f64],
    stack: &[(String, Vec<f64>)],
    first_colour: usize,
    quota: &[f64],
) -> Chart {
    let sums: Vec<f64> =
        (0..quota.len()).map(|at| stack.iter().map(|(_, it)| it[at]).sum()).collect();
    let peak = sums.iter().copied().fold(0.0, f64::max);
    let top = round_up(quota.iter().copied().fold(peak, f64::max));
    let mut floor = vec![0.0; quota.len()];
    let layers = stack.iter().enumerate().map(|(at, (name, used))| {
        let below = steps(xs, &floor, top);
        floor.iter_mut().zip(used).for_each(|(floor, it)| *floor += it);
        Layer {
            name: name.clone(),
            colour: first_colour + at,
            area: points(steps(xs, &floor, top).into_iter().chain(below.into_iter().rev())),
        }
    });
    let mean = sums.iter().sum::<f64>() / sums.len().max(1) as f64;
    Chart {
        title,
        note: format!("uses {mean:.1} on average, owns {:.0}", quota.last().unwrap_or(&0.0)),
        layers: layers.collect(),
        quota: points(steps(xs, quota, top).into_iter()),
        levels: [top, top / 2.0, 0.0].map(|it| it.to_string()),
    }
}

fn steps(xs: &[f64], values: &[f64], top: f64) -> Vec<(f64, f64)> {
    let heights = values.iter().map(|it| 100.0 - 100.0 * it / top);
    xs.windows(2).zip(heights).flat_map(|(ends, y)| [(ends[0], y), (ends[1], y)]).collect()
}

fn points(all: impl Iterator<Item = (f64, f64)>) -> String {
    all.fold(String::new(), |mut text, (x, y)| {
        _ = write!(text, "{x:.2},{y:.1} ");
        text
    })
}

/// Rounds up to a number whose half is round too, with a little room above.
fn round_up(value: f64) -> f64 {
    let (value, unit) = (value * 1.04, 10_f64.powf((value * 1.04).max(1.0).log10().floor()));
    let rounds = [1.2, 1.6, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0].into_iter().map(|it| it * unit);
    rounds.map(|it| (it / 2.0).ceil() * 2.0).find(|it| *it >= value).unwrap_or(10.0 * unit)
}
