//! The tools as a model reads about them, and their arguments.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{Tool, ToolAnnotations};
use sbx_project::snippet::Language;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::files::{EditFile, ReadFile, WriteFile};
use super::search::{ListFiles, SearchFiles};

pub(super) const INSTRUCTIONS: &str = "All tools act in one sandbox, which keeps its files and \
    background processes between calls. Relative paths start in `cwd` or else the project, and `~` is the sandbox's home. Only the user can \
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
    ReadFile(ReadFile),
    WriteFile(WriteFile),
    EditFile(EditFile),
    ListFiles(ListFiles),
    SearchFiles(SearchFiles),
    StartJob {
        command: String,
    },
    ReadJob {
        id: u64,
        #[serde(default)]
        wait_seconds: f64,
    },
    KillJob {
        id: u64,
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
    let flag = |about: &str| json!({"type": "boolean", "description": about});
    let (cwd, id) = (text("The folder to work in"), count("From start_job"));
    let name = text("Only names that match this glob, such as *.rs");
    let mut all = vec![
        tool(
            "run_command",
            "Run a shell command. Each call has a new shell, but a process started with & lives on. \
             Long output loses its middle.",
            json!({"command": text("A bash script"), "timeout_seconds": timeout, "cwd": cwd}),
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
                "cwd": cwd,
            }),
            &["language", "code"],
        ),
        read_only(tool(
            "read_file",
            "Read a text file, or look at an image. If the result is truncated, read it in parts.",
            json!({"path": text("The file"), "first_line": count("Default 1"), "lines": count("Default all"), "cwd": cwd}),
            &["path"],
        )),
        tool(
            "write_file",
            "Create or replace a file, and make its folders.",
            json!({"path": text("The file"), "content": text("All of its text"), "base64": flag("The content is base64"), "cwd": cwd}),
            &["path", "content"],
        ),
        tool(
            "edit_file",
            "Replace a text that is in a file exactly once.",
            json!({
                "path": text("The file"),
                "old_text": text("As it is in the file"),
                "new_text": text("What takes its place"),
                "replace_all": flag("Replace it wherever it is"),
                "cwd": cwd,
            }),
            &["path", "old_text", "new_text"],
        ),
        read_only(tool(
            "list_files",
            "List a folder. It does not enter .git or node_modules.",
            json!({"path": text("Default ."), "name": name, "depth": count("Default 1, or all with a name"), "cwd": cwd}),
            &[],
        )),
        read_only(tool(
            "search_files",
            "Find lines, as PATH:LINE:TEXT. It does not enter .git or node_modules.",
            json!({
                "pattern": text("An extended regular expression, as for grep -E"),
                "path": text("A file or folder. Default ."),
                "name": name,
                "ignore_case": flag("Default false"),
                "cwd": cwd,
            }),
            &["pattern"],
        )),
        tool(
            "start_job",
            "Start a shell command in the background, such as a server or a long build.",
            json!({"command": text("A bash script"), "cwd": cwd}),
            &["command"],
        ),
        read_only(tool(
            "read_job",
            "Get a job's status, and what it has printed since the last read.",
            json!({"id": id, "wait_seconds": {"type": "number", "minimum": 0, "description": "Wait this long for its end. Default 0"}}),
            &["id"],
        )),
        tool("kill_job", "End a running job and all that it started.", json!({"id": id}), &["id"]),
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
            "ignored": flag("Also list files that git ignores"),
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
