use quotum_input::limits::MAX_SHOWN;
use quotum_input::load_text;
use serde_json::json;

use crate::{QUEUES, brief, clean, manifests, names, namespace};

#[test]
fn every_spelling_of_the_same_objects_reads_alike() {
    let plain = format!("{}---\n{}", namespace("a"), namespace("b"));
    let [a, b] = ["a", "b"]
        .map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    let objects = |text: &str| -> Vec<_> {
        clean(manifests(text)).manifests.into_iter().map(|it| it.value).collect()
    };
    for text in [
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        format!("# teams\n---\n---\n{plain}---\n# the end\n"),
        format!("{a}{b}"),
        format!("{a:#}\n{b:#}\n").replace("  ", "\t"),
        format!("{a}\n---\n{b}"),
        json!({"apiVersion": "v1", "kind": "List", "items": [a, b]}).to_string(),
        "apiVersion: v1\nkind: NamespaceList\nitems: [metadata: {name: a}, metadata: {name: b}]"
            .into(),
        format!("kind: List\nitems:\n- &first {a}\n- metadata: {{name: b}}\n  <<: [*first]\n"),
    ] {
        assert_eq!(objects(&text), objects(&plain), "{text}");
    }
}

#[test]
fn a_broken_document_hides_nothing_else_and_still_declares_its_names() {
    let broken = QUEUES.replace("{namespaceSelector: {}}", "{namespaceSelector: {}");
    let loaded = load_text(&[("a.yaml", &broken), ("b.yaml", "kind: Namespace\n\tname: x\n")], &[]);
    assert_eq!(names(&loaded.scenario), ["training", "urgent"]);
    insta::assert_snapshot!(brief(&loaded), @"
    error: invalid syntax: unclosed bracket '{'
     --> a.yaml:4:7
      = help: check the indentation, brackets, commas and quotes here and just above
    error: invalid syntax: while scanning a plain scalar, found a tab
     --> b.yaml:1:7
      = help: indent with spaces, not tabs
    ");
}

#[test]
fn repeated_keys_are_errors() {
    let nested = namespace("a, labels: {team: x, team: z}");
    let run_together = namespace("b") + &namespace("c");
    insta::assert_snapshot!(brief(&manifests(&format!("{nested}---\n{run_together}"))), @"
    error: Namespace a: metadata.labels.team: this key is also on line 3
     --> in.yaml:3:39
      = help: keep one of the two
    error: Namespace b: apiVersion: this key is also on line 5
     --> in.yaml:8:1
      = help: if a new object starts here, put `---` above it
    ");
}

#[test]
fn documents_that_are_no_objects_are_errors() {
    let text = "queue,submit\n---\nkind: List\nitems: {}\n---\nname: {{ .name }}\n---\n&a [*a]\n";
    insta::assert_snapshot!(brief(&manifests(text)), @"
    error: this is not a Kubernetes object
     --> in.yaml:1:1
      = help: an object has `apiVersion` and `kind`; a job log is given with `--trace`
    error: List: items: expected a list
     --> in.yaml:4:1
      = help: start each item with `- `
    error: a key must be text, not a mapping or a list
     --> in.yaml:6:8
      = help: render templates such as `{{ .name }}` first, or put the text in quotes
    error: this alias lies inside its own anchor
     --> in.yaml:8:5
      = help: a value cannot contain itself
    ");
}

#[test]
fn deep_nesting_is_refused() {
    let through_aliases: String = (1..200).map(|n| format!("- &a{n} [*a{}]\n", n - 1)).collect();
    for text in ["[".repeat(100_000), "- ".repeat(100_000), format!("- &a0 x\n{through_aliases}")] {
        assert!(brief(&manifests(&text)).contains("nest more than 128 levels"));
    }
}

#[test]
fn aliases_are_refused_before_they_are_expanded() {
    let doubling: String =
        (1..60).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    insta::assert_snapshot!(brief(&manifests(&format!("a0: &a0 x\n{doubling}"))), @"
    error: aliases expand to more than 2000000 values
      --> in.yaml:20:18
       = help: use fewer aliases of aliases, or split the file
    ");
}

#[test]
fn a_long_line_is_shortened_and_control_characters_are_replaced() {
    let padding = "é".repeat(50_000);
    let annotations = json!({"a": padding, "quotum.dev/at": "\u{1b}[2J\u{9b}", "z": padding});
    let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a", "annotations": annotations}});
    let rendered =
        load_text(&[("\u{1b}.json", &object.to_string())], &[]).diagnostics.render(false);
    assert!(rendered.len() < 1000 && rendered.contains(".json:1:50073"), "{rendered}");
    assert!(!rendered.contains(|character: char| character.is_control() && character != '\n'));
}

#[test]
fn messages_beyond_the_cap_are_counted() {
    let loaded = manifests(&"oops\n---\n".repeat(MAX_SHOWN + 7));
    assert_eq!(loaded.diagnostics.error_count(), MAX_SHOWN + 7);
    assert!(brief(&loaded).ends_with("... and 7 more errors"));
}

#[test]
fn no_damage_to_the_input_causes_a_panic() {
    let trace = "name,queue,submit,duration,gpus\n# é\n\"é, b\",research,2026-01-01,1h,8\n";
    let list = "kind: List\nitems:\n- &a {apiVersion: v1, kind: Namespace, metadata: {name: é}}\n- <<: *a\n";
    for insertion in ["", "é", "\"", "\n", "*", "&", "{", "#", "\t", ": ", ",", "\u{feff}"] {
        let damage = |text: &str, at| {
            format!("{}{insertion}{}", &text[..at], &text[text.ceil_char_boundary(at + 1)..])
        };
        for (at, _) in list.char_indices() {
            manifests(&damage(list, at)).diagnostics.render(true);
        }
        for (at, _) in trace.char_indices() {
            load_text(&[], &[("b", &damage(trace, at))]).diagnostics.render(true);
        }
    }
}
