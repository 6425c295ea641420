use sbx_testkit::{Ran, has_programs};
use serde_json::{Value, json};

use crate::world::World;

fn run(world: &World, language: &str, source: &str) -> Ran {
    world.file("outside/input.json", "\u{feff}{\"n\": 2, \"who\": \"o'é\", \"list\": [1]}\r\n");
    world.piping(&format!("code --lang {language} --input ../../outside/input.json -"), source)
}

fn check(language: &str, program: &str, cases: &[(&str, Value)], failures: &[(&str, &str)]) {
    let world = World::new();
    if !has_programs(&[program]) {
        return;
    }
    world.file("home/project/json.py", "raise SystemExit(9)");
    for (source, value) in cases {
        let document = run(&world, language, source).exits(0).json();
        assert_eq!(&document["value"], value, "{source}: {document}");
        assert!(!document["result"]["stdout"].as_str().unwrap().contains("sbx-value"));
    }
    for (source, place) in failures {
        let ran = run(&world, language, source);
        let (document, code) = (ran.json(), ran.code);
        let said = document["result"]["stderr"].as_str().unwrap();
        assert!(code != 0 && document["value"].is_null() && said.contains(place), "{document}");
        assert!(!said.contains("<string>") && !said.contains("[eval]"), "{said}");
    }
    assert_eq!(world.host("ls -A . $TMPDIR | grep -v -e : -e '^$'").ok(), "json.py");
}

#[test]
fn python() {
    let cases = [
        (
            "n += 1\nresult = 0\nprint('x')\nreturn {'n': n, 'who': who}",
            json!({"n": 3, "who": "o'é"}),
        ),
        ("from math import *\nprint('x')\nresult = list + [floor(2.5)]", json!([1, 2])),
        ("\u{feff}print(n)\r\nprint('''a\r\n b''')\r\n", json!("2\na\n b")),
        ("result = 1\nif n: return\nresult = 2", json!(1)),
        ("result = False\nraise SystemExit", json!(false)),
        ("return float('nan')", json!("nan")),
        ("", json!("")),
    ];
    let failures = [
        ("x = 1\n1 / 0\nreturn x", "\"snippet\", line 2, in snippet\n    1 / 0"),
        ("\n\nif", "\"snippet\", line 3"),
    ];
    check("python", "python3", &cases, &failures);
}

#[test]
fn node() {
    let cases = [
        ("console.log('x'); return { n: await n + 1, who }", json!({"n": 3, "who": "o'é"})),
        ("const n = 5, result = [n, require('path').sep] // end", json!([5, "/"])),
        ("setTimeout(() => { result = 0 })", json!(0)),
        ("console.log(list.length)", json!("1")),
    ];
    check("node", "node", &cases, &[("1\nnull.x", "snippet:2:"), ("\n\nlet 1", "snippet:3")]);
}

#[test]
fn bash() {
    let cases = [
        ("echo x; result=\"$who $list\"; exit", json!("o'é [1]")),
        ("result=early; return; result=late", json!("early")),
        ("set -eu\r\nprintenv n\r\n", json!("2")),
    ];
    check("bash", "bash", &cases, &[("result=1\nabsent", "snippet: line 2: absent")]);
}

#[test]
fn large_things_arrive_whole_or_are_reported() {
    let world = World::new();
    if !has_programs(&["python3"]) {
        return;
    }
    assert!(run(&world, "python", "return 2**80").ok().contains("1208925819614629174706176"));
    world.file(
        "home/project/big.py",
        format!("print('x' * 3000000)\nreturn len('{}')", "y".repeat(3 << 20)),
    );
    let document = world.sbx("code --lang python big.py").json();
    assert_eq!(
        (&document["value"], &document["result"]["truncated"]),
        (&json!(3 << 20), &json!(true))
    );
    let cut = world.piping("code --lang python --max-output 1k -", "return 'x' * 5000").json();
    assert!(
        cut["value"].is_null() && cut["result"]["warnings"].to_string().contains("--max-output")
    );
}

#[test]
fn there_is_always_one_document() {
    let world = World::new();
    let status = |ran: Ran| ran.json()["result"]["status"].take();
    assert_eq!(status(world.sbx("code --lang bash absent").refuses(&["absent"])), "error");
    assert_eq!(status(world.sbx("code --lang bash /dev/zero").refuses(&["64 MiB"])), "error");
    world.file("home/project/list.json", "[]");
    let ran = world.piping("code --lang bash --input list.json -", "true");
    assert_eq!(status(ran.refuses(&["not a JSON object"])), "error");
    let ran = world.piping("code --lang bash --timeout 200ms -", "sleep 100");
    assert_eq!(status(ran.exits(124)), "timed_out");
    if world.has_workspace() {
        let ran = world.piping("code --lang node -w w -", "1").exits(127);
        assert!(ran.stdout.contains("node was not found"));
    }
}
