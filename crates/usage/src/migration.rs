//! Records of format 1, whose keys leave out the flavor of a group that has only one.

use std::collections::BTreeMap;

use quotum_api::descriptor::Amounts;

use crate::Record;

impl Record {
    /// Converts a record of format 1 to the present format. `before_rollback` is what was stored in the present format,
    /// before a release that knows only format 1 began a new record beside it.
    pub(crate) fn migrated(mut self, before_rollback: Option<Self>) -> Self {
        let saved = self.series.values().filter_map(|it| it.slices.last()).map(|it| it.end).max();
        if let Some((announced, saved)) = self.announced.as_mut().zip(saved) {
            announced.observed_millis = (saved - announced.at.as_millisecond()).max(0);
        }
        match before_rollback {
            Some(earlier) if earlier.quota_uid == self.quota_uid => self.after(earlier),
            _ => self,
        }
    }

    /// Gives each key that has no flavor the name that `name_of` has for it.
    pub(crate) fn name_flavors(&mut self, name_of: impl Fn(&str) -> String) {
        fn rename<T>(map: &mut BTreeMap<String, T>, from: &str, to: &str) {
            let moved = map.remove(from);
            map.extend(moved.map(|it| (to.into(), it)));
        }
        let keys: Vec<_> = self.quota.keys().filter(|it| !it.contains('@')).cloned().collect();
        for key in keys {
            let name = name_of(&key);
            let announced = self.announced.as_mut().map(|it| &mut it.amounts);
            let amounts = [&mut self.quota, &mut self.highest, &mut self.before_cuts];
            amounts.into_iter().chain(announced).for_each(|it| rename(it, &key, &name));
            rename(&mut self.series, &key, &name);
        }
    }

    fn after(mut self, mut earlier: Self) -> Self {
        self.name_flavors(|key| {
            let mut names = earlier.quota.keys().filter(|it| it.split('@').next() == Some(key));
            match (names.next(), names.next()) {
                (Some(only), None) => only.clone(),
                _ => key.into(),
            }
        });
        for (name, later) in std::mem::take(&mut self.series) {
            earlier.series.entry(name).or_default().append(later);
        }
        raise(&mut self.highest, earlier.highest);
        raise(&mut self.before_cuts, earlier.before_cuts);
        (self.series, self.cohort_use) = (earlier.series, earlier.cohort_use);
        self.began = earlier.began.or(self.began);
        self.last_cut = self.last_cut.max(earlier.last_cut);
        self.overruled = self.overruled.max(earlier.overruled);
        self.last_waited = self.last_waited.max(earlier.last_waited);
        self.damaged = earlier.damaged;
        self
    }
}

fn raise(amounts: &mut Amounts, to: Amounts) {
    for (name, amount) in to {
        let own = amounts.entry(name).or_insert(amount);
        *own = amount.max(*own);
    }
}
