//! Strategic merge patches, as kustomize applies them.

use crate::yaml::Editable;

const DIRECTIVE: &str = "$patch";

/// The lists of Kubernetes' own kinds that are merged item by item, each with the key that tells its items apart.
const MERGE_KEYS: [(&str, &str); 15] = [
    ("claims", "name"),
    ("conditions", "type"),
    ("containers", "name"),
    ("env", "name"),
    ("ephemeralContainers", "name"),
    ("hostAliases", "ip"),
    ("imagePullSecrets", "name"),
    ("initContainers", "name"),
    ("ownerReferences", "uid"),
    ("ports", "containerPort"),
    ("resourceClaims", "name"),
    ("schedulingGates", "name"),
    ("topologySpreadConstraints", "topologyKey"),
    ("volumeMounts", "mountPath"),
    ("volumes", "name"),
];

/// The patched value, or `None` if the patch deletes it. Without a schema, as for every custom resource, a list is
/// replaced whole.
pub(super) fn merge<'a>(
    old: Option<Editable<'a>>,
    patch: &Editable<'a>,
    has_schema: bool,
) -> Option<Editable<'a>> {
    let directive = patch.text_at(&[DIRECTIVE]);
    if patch.is_null() || directive == Some("delete") {
        return None;
    }
    if !patch.is_mapping() {
        return Some(patch.clone());
    }
    let old = old.filter(|it| it.is_mapping() && directive != Some("replace"));
    let mut merged = old.unwrap_or_else(|| Editable::new_mapping(patch.at));
    for (field, value) in patch.entries().iter().filter(|it| !it.0.starts_with('$')) {
        let old = merged.remove(field);
        let key = MERGE_KEYS.iter().find(|it| has_schema && it.0 == field && value.is_sequence());
        let new = match key {
            Some((_, key)) => Some(merge_items(old, value, key)),
            None => merge(old, value, has_schema),
        };
        new.into_iter().for_each(|it| merged.set(&[field], it));
    }
    Some(merged)
}

/// Merges the items that have the same `key`. The patch's items come first.
fn merge_items<'a>(old: Option<Editable<'a>>, patch: &Editable<'a>, key: &str) -> Editable<'a> {
    let is_for_list =
        |item: &&Editable<'a>| item.entries().len() == 1 && item.get(DIRECTIVE).is_some();
    let keeps_old = patch
        .items()
        .iter()
        .filter(is_for_list)
        .all(|it| it.text_at(&[DIRECTIVE]) == Some("merge"));
    let mut rest = old.filter(|_| keeps_old).map(|it| it.items().to_vec()).unwrap_or_default();
    let mut merged = Vec::new();
    for item in patch.items().iter().filter(|it| !is_for_list(it)) {
        let same = rest.iter().position(|it| it.text_at(&[key]) == item.text_at(&[key]));
        merged.extend(merge(same.map(|index| rest.remove(index)), item, true));
    }
    merged.append(&mut rest);
    Editable::new_sequence(merged, patch.at)
}
