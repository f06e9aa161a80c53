use super::*;

#[test]
fn the_text_has_a_command_and_the_objects() {
    let outcome = diff_with(&shop(&["/api api"]), &shop(&["/api cart"]), &[]);
    let lines = Vec::from_iter(outcome.stdout.lines());
    assert_eq!(
        lines[..3],
        [
            "backendChanged: GET http://shop.test/api",
            "  before   default/api:80",
            "  after    default/cart:80"
        ]
    );
    assert!(lines[4].starts_with("  object   after: Ingress default/shop, prefix /api ("));
    assert!(lines[4].ends_with("after.yaml:2)"), "{}", lines[4]);
    assert_eq!(
        lines[5..],
        [
            "  try      curl -i http://shop.test/api",
            "",
            "1 change: 1 backendChanged"
        ]
    );
}

#[test]
fn fail_on_narrows_the_exit_status_but_not_the_list() {
    let (before, after) = (shop(&["/ web"]), shop(&["/ other"]));
    let with = |kinds| diff_with(&before, &after, &["--fail-on", kinds]);
    let passed = with("accessWeakened,noLongerServed");
    assert_eq!(
        (passed.status, passed.stdout.contains("backendChanged")),
        (0, true)
    );
    assert_eq!(with("accessWeakened,backendChanged").status, 1);
    let wrong = with("weakened");
    assert_eq!(
        (wrong.status, wrong.stderr.contains("accessWeakened")),
        (2, true)
    );
}

#[test]
fn bad_input_exits_with_2() {
    let broken = diff_with(&shop(&["/ web"]), "kind: [", &[]);
    assert_eq!(
        (broken.status, broken.stderr.contains("after.yaml:")),
        (2, true),
        "{}",
        broken.stderr
    );
    assert_eq!(diff_with("", "", &[]).status, 2);
    let emptied = diff_with(&shop(&["/ web"]), "", &[]);
    assert_eq!(emptied.status, 1);
    assert!(emptied.stdout.contains("has no Kubernetes objects"));
}

#[test]
fn a_manifests_text_stays_text_and_a_key_is_hidden() {
    let with = |name: &str, value: &str| {
        route(&[&rule(
            &format!("headers: [{{name: {name}, value: \"{value}\"}}]"),
            "web",
        )])
    };
    let after = with("x-a", "`<img src=x>` @all '; id");
    let markdown = diff_with(GATEWAY, &after, &["--output=markdown"]).stdout;
    let expected = r"- try: `` curl -i -H 'x-a: `<img src=x>` @all '\''; id' http://shop.test/ ``";
    assert!(markdown.lines().any(|line| line == expected), "{markdown}");

    for format in ["text", "markdown", "json"] {
        let printed = diff_with(GATEWAY, &with("x-api-key", "swordfish"), &["-o", format]).stdout;
        assert!(
            printed.contains("(hidden)") && !printed.contains("swordfish"),
            "{printed}"
        );
    }
}

#[test]
fn markdown_fits_in_a_comment() {
    let all = |service: &str| {
        String::from_iter((0..300).map(|n| {
            ingress(
                &format!("a{n}"),
                &format!("a{n}.test"),
                &[&format!("/ {service}")],
                &[],
            )
        }))
    };
    let printed = diff_with(&all("old"), &all("new"), &["--output=markdown"]).stdout;
    assert!(printed.len() < 65_536 && printed.contains("more are not shown"));
    assert!(printed.contains("300 changes: 300 backendChanged"));
}

#[test]
fn the_guides_example_prints_what_the_guide_shows() {
    let guide = include_str!("../../../docs/reviewing-changes.md");
    let blocks = Vec::from_iter(guide.split("```").skip(1).step_by(2));
    let [before, new, console] = [0, 1, 2].map(|index| blocks[index].split_once('\n').unwrap().1);
    let printed = diff_with(before, &format!("{before}---\n{new}"), &[]).stdout;
    assert!(
        printed.starts_with(console.split_once('\n').unwrap().1),
        "{printed}"
    );
    assert!(
        printed.ends_with("2 changes: 1 accessWeakened, 1 backendChanged\n"),
        "{printed}"
    );
}
