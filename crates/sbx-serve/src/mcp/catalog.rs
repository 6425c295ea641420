//! The tools as a model reads about them, and their arguments.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{Tool, ToolAnnotations};
use sbx_project::snippet::Language;
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub(super) const INSTRUCTIONS: &str = "All tools act in one sandbox, which keeps its files and \
    background processes between calls. Relative paths start in the project. Only the user can \
    widen the sandbox: when a result has `denials`, pass their hints on to the user.";

#[derive(Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Call {
    RunCommand {
        command: String,
        timeout_seconds: Option<f64>,
    },
    RunCode {
        language: Language,
        code: String,
        input: Option<Map<String, Value>>,
        timeout_seconds: Option<f64>,
    },
    ReadFile {
        path: String,
        first_line: Option<std::num::NonZeroU32>,
        lines: Option<std::num::NonZeroU32>,
    },
    WriteFile {
        path: String,
        content: String,
    },
    Capabilities {},
    #[cfg(target_os = "linux")]
    Diff {
        #[serde(default)]
        paths: Vec<std::path::PathBuf>,
        #[serde(default)]
        ignored: bool,
    },
}

/// `usual` and `longest` are the timeouts of a call.
pub(super) fn tools(usual: Duration, longest: Duration, holds_changes: bool) -> Vec<Tool> {
    let text = |about: &str| json!({"type": "string", "description": about});
    let count = |about: &str| json!({"type": "integer", "minimum": 1, "description": about});
    let (usual, longest) = (usual.as_secs_f64(), longest.as_secs_f64());
    let timeout = json!({
        "type": "number",
        "exclusiveMinimum": 0,
        "description": format!("Default {usual}, at most {longest}"),
    });
    let mut all = vec![
        tool(
            "run_command",
            "Run a shell command. Each call has a new shell, but a process started with & lives on. \
             Long output loses its middle.",
            json!({"command": text("A bash script"), "timeout_seconds": timeout}),
            &["command"],
        ),
        tool(
            "run_code",
            "Run a snippet. Its value is what it returns, or else what it prints.",
            json!({
                "language": {"type": "string", "enum": ["python", "node", "bash"]},
                "code": text("The source"),
                "input": {"type": "object", "description": "Each key becomes a variable"},
                "timeout_seconds": timeout,
            }),
            &["language", "code"],
        ),
        read_only(tool(
            "read_file",
            "Read a file. If the result is truncated, read it in parts.",
            json!({"path": text("The file"), "first_line": count("Default 1"), "lines": count("Default all")}),
            &["path"],
        )),
        tool(
            "write_file",
            "Create or replace a file, and make its folders.",
            json!({"path": text("The file"), "content": text("All of its text")}),
            &["path", "content"],
        ),
        read_only(tool(
            "capabilities",
            "List the sandbox's runtimes, tools, network access and writable places.",
            json!({}),
            &[],
        )),
    ];
    if holds_changes {
        let about = "Show the changes to the project that are held for the user's review.";
        let properties = json!({
            "paths": {"type": "array", "items": {"type": "string"}, "description": "Default all"},
            "ignored": {"type": "boolean", "description": "Also list files that git ignores"},
        });
        all.push(read_only(tool("diff", about, properties, &[])));
    }
    all
}

fn tool(name: &'static str, about: &'static str, properties: Value, required: &[&str]) -> Tool {
    let schema = [
        ("type", json!("object")),
        ("properties", properties),
        ("required", json!(required)),
        ("additionalProperties", json!(false)),
    ];
    Tool::new(
        name,
        about,
        Arc::new(schema.into_iter().map(|(key, value)| (key.into(), value)).collect::<Map<_, _>>()),
    )
}

fn read_only(tool: Tool) -> Tool {
    tool.with_annotations(ToolAnnotations::new().read_only(true))
}
