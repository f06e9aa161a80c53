//! How one configuration's traffic moves from revision to revision.
//!
//! The result follows from the stored progress, the revisions and the clock, so every replica
//! arrives at it without asking the others.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::traffic_route::{Progress, Rollout, Stage};
use crate::model::Name;

/// The step is in percentage points.
const STEP: u8 = 5;
const STEPS_AFTER_THE_FIRST: u32 = 100 / STEP as u32 - 1;
/// How long a revision that has all the traffic can still be aborted.
const PROBATION: Duration = Duration::from_secs(300);
const MAX_STAGES: usize = 4;
const MAX_PROVEN: usize = 10;

pub(super) struct Candidate<'a> {
    pub name: &'a Name,
    pub is_ready: bool,
    /// Whether the revision can be reached on the route's port.
    pub is_reachable: bool,
    pub is_aborted: bool,
}

/// `candidates` are newest first. Returns the time of the next step.
pub(super) fn advance(
    progress: &mut Progress,
    candidates: &[Candidate<'_>],
    rollout: &Rollout,
    now: Timestamp,
) -> Option<Timestamp> {
    let now = Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now);
    let latest = update_proven(progress, candidates);
    let top = progress.stages.last().cloned();
    progress.stages.retain(|stage| {
        (candidates.iter()).any(|one| *one.name == stage.revision_name && !one.is_aborted)
    });
    if progress.stages.last() != top.as_ref() {
        progress.since = None;
    }
    if let Some(latest) = latest
        && progress
            .stages
            .last()
            .is_none_or(|top| top.revision_name != latest && !rollout.paused)
    {
        push(&mut progress.stages, latest);
        progress.since = None;
    }
    if let Some(base) = progress.stages.first_mut() {
        base.percent = 100;
    }
    if progress.stages.len() < 2 || rollout.paused {
        progress.since = None;
        return None;
    }
    step(progress, rollout, now)
}

/// Updates `proven`, and returns the latest ready revision.
fn update_proven(progress: &mut Progress, candidates: &[Candidate<'_>]) -> Option<Name> {
    let is_staged = |name: &Name| {
        progress
            .stages
            .iter()
            .any(|stage| stage.revision_name == *name)
    };
    let proven = (candidates.iter())
        .filter(|one| one.is_ready || progress.proven.contains(one.name) || is_staged(one.name));
    let latest = proven
        .clone()
        .find(|one| !one.is_aborted && (one.is_reachable || is_staged(one.name)))
        .map(|one| one.name.clone());
    progress.proven = proven
        .take(MAX_PROVEN)
        .map(|one| one.name.clone())
        .collect();
    latest
}

fn push(stages: &mut Vec<Stage>, revision_name: Name) {
    stages.retain(|stage| stage.revision_name != revision_name);
    // A revision that was on probation has now passed it.
    stages.drain(..oldest_in_use(stages));
    while stages.len() >= MAX_STAGES {
        // The dropped revision's share goes to a newer revision, never to an older revision.
        let dropped = stages.remove(1).percent;
        stages[1].percent += part(100 - stages[1].percent, dropped);
    }
    stages.push(Stage {
        revision_name,
        percent: STEP,
    });
}

fn step(progress: &mut Progress, rollout: &Rollout, now: Timestamp) -> Option<Timestamp> {
    let duration = rollout.duration.map(|time| time.0).unwrap_or_default();
    let interval = duration / STEPS_AFTER_THE_FIRST;
    let interval = Duration::from_millis(interval.as_millis().try_into().unwrap_or(u64::MAX));
    let after = |time: Timestamp, wait: Duration| time.saturating_add(wait).unwrap_or(time);
    let (top, since) = (
        progress.stages.last_mut()?,
        progress.since.get_or_insert(now),
    );
    while top.percent < 100 {
        let due = if interval.is_zero() {
            now
        } else {
            after(*since, interval)
        };
        if due > now {
            return Some(due);
        }
        (top.percent, *since) = ((top.percent + STEP).min(100), due);
    }
    let end = after(*since, PROBATION);
    if rollout.can_abort() && end > now {
        return Some(end);
    }
    progress.stages.drain(..progress.stages.len() - 1);
    progress.since = None;
    None
}

/// Splits `percent` among the stages that have any traffic, oldest first.
pub(super) fn distribute(stages: &[Stage], percent: u8) -> Vec<(&Name, u8)> {
    let (mut left, mut shares) = (percent, Vec::new());
    for stage in stages[oldest_in_use(stages)..].iter().rev() {
        // A revision with no traffic could not be evaluated.
        let share = part(left, stage.percent).max(1).min(left);
        shares.insert(0, (&stage.revision_name, share));
        left -= share;
    }
    shares
}

fn oldest_in_use(stages: &[Stage]) -> usize {
    stages
        .iter()
        .rposition(|stage| stage.percent == 100)
        .unwrap_or(0)
}

fn part(whole: u8, percent: u8) -> u8 {
    (u16::from(whole) * u16::from(percent) / 100) as u8
}
