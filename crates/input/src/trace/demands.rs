//! The distinct demands of all rows.

use foldhash::HashMap;

use super::Demand;
use super::cells::Cells;

#[derive(Default)]
pub(super) struct Demands {
    pub all: Vec<Demand>,
    /// Most rows repeat an earlier one letter for letter, and need not be parsed again.
    by_spelling: HashMap<String, u32>,
    by_value: HashMap<Demand, u32>,
    spelling: String,
}

impl Demands {
    /// Reads a row's demand, and returns its index.
    pub fn read(&mut self, cells: &mut Cells<'_, '_>) -> Option<u32> {
        let index = self.read_columns(cells)?;
        if cells.derived.recorded_gpus.is_empty() {
            return Some(index);
        }
        let (demand, mut recorded_gpus) =
            (self.all[index as usize].clone(), cells.derived.recorded_gpus.clone());
        if !cells.header.has_models_in_lists() {
            recorded_gpus.iter_mut().for_each(|it| it.model = demand.first_model().map(Into::into));
        }
        Some(self.index(Demand { recorded_gpus, ..demand }))
    }

    fn read_columns(&mut self, cells: &mut Cells<'_, '_>) -> Option<u32> {
        self.spelling.clear();
        for column in Cells::DEMAND {
            self.spelling.push_str(cells.text(column));
            self.spelling.push('\0');
        }
        if let Some(&index) = self.by_spelling.get(&self.spelling) {
            return Some(index);
        }
        let index = self.index(cells.demand()?);
        self.by_spelling.insert(self.spelling.clone(), index);
        Some(index)
    }

    pub fn index(&mut self, demand: Demand) -> u32 {
        *self.by_value.entry(demand).or_insert_with_key(|demand| {
            self.all.push(demand.clone());
            self.all.len() as u32 - 1
        })
    }
}
