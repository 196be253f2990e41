"""The commands that a project's CI runs on Linux, read from GitHub's and GitLab's files. None is run."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpuvendor.adopt.project_files import ProjectFiles
from gpuvendor.config import document
from gpuvendor.errors import BadInput

OTHER_PLATFORM = re.compile(r"(?i)windows|win(32|64)|msvc|mingw|macos|osx|darwin|apple|android|\bios\b|wasm")
UNKNOWN = "\ue000"  # stands for a value that only the running job knows
_VARIABLE = re.compile(r"\$\{\{\s*(?:env\.(\w+)|(?s:.*?))\s*\}\}|\$\{(\w+)\}|\$(\w+)|\$\([^()]*\)|`[^`]*`")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


class Command(NamedTuple):
    file: str
    words: list[str]
    folder: str  # from the project's root
    env: dict[str, str]


def commands(texts: ProjectFiles) -> list[Command]:
    found: list[Command] = []
    for pattern, read in ((r"\.github/workflows/[^/]+\.ya?ml", _github), (r"\.gitlab-ci\.yml", _gitlab)):
        for text in texts.matching(pattern):
            try:
                data = document.parse(text.content, text.file).data()
            except BadInput:
                continue
            for script, folder, env in read(_mapping(data)):
                found += _in_script(text.file, script, folder, env)
    return found


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _variables(*tables: Any) -> dict[str, str]:
    env: dict[str, str] = {}
    for table in tables:
        env |= {
            name: _expand(value, env) for name, value in _mapping(table).items() if isinstance(value, str)
        }
    return env


def _is_for_linux(text: str) -> bool:
    return not OTHER_PLATFORM.search(text) or bool(re.search("(?i)ubuntu|linux", text))


def _github(workflow: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, str]]]:
    for job in map(_mapping, _mapping(workflow.get("jobs")).values()):
        runner = str(job.get("runs-on"))
        if not _is_for_linux(str(job.get("strategy")) if "matrix" in runner else runner):
            continue
        usual_folder = _mapping(_mapping(job.get("defaults")).get("run")).get("working-directory", ".")
        for step in map(_mapping, job.get("steps") or ()):
            condition = str(step.get("if"))
            if isinstance(step.get("run"), str) and ("!=" in condition or _is_for_linux(condition)):
                env = _variables(workflow.get("env"), job.get("env"), step.get("env"))
                yield step["run"], _expand(str(step.get("working-directory", usual_folder)), env), env


def _gitlab(pipeline: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, str]]]:
    for name, value in pipeline.items():
        job = _mapping(value)
        lines = job.get("script") or []
        if _is_for_linux(f"{name} {job.get('tags')}"):
            script = lines if isinstance(lines, str) else "\n".join(map(str, lines))
            yield script, ".", _variables(pipeline.get("variables"), job.get("variables"))


def _expand(text: str, env: dict[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2] or found[3] or ""
        is_root = name in ("GITHUB_WORKSPACE", "CI_PROJECT_DIR") or "github.workspace" in found[0]
        return "$PWD" if is_root or name == "PWD" else env.get(name, UNKNOWN)

    return _VARIABLE.sub(value, text)


def _simple_commands(line: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()")
    lexer.whitespace_split = True
    try:
        tokens = list(lexer)
    except ValueError:  # a quote that spans lines
        return
    words: list[str] = []
    for token in (*tokens, ";"):
        if token and not token.strip(";&|()"):
            yield words
            words = []
        else:
            words.append(token)


def _in_script(file: str, script: str, folder: str, env: dict[str, str]) -> Iterator[Command]:
    env, folder = dict(env), within(".", folder)
    for line in script.replace("\\\n", " ").split("\n"):
        for words in _simple_commands(_expand(line, env)):
            assigned = {}
            words = words[1:] if words[:1] in (["export"], ["env"], ["sudo"]) else words
            while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
                assigned[assignment[1]] = assignment[2]
                words = words[1:]
            if not words:
                env |= assigned
            elif words[0] in ("cd", "pushd") and words[1:]:
                folder = within(folder, words[1])
            else:
                yield Command(file, words, folder, env | assigned)


def within(folder: str, path: str) -> str:
    """A path that a command in this folder names, from the project's root."""
    if path.startswith("$PWD"):
        return posixpath.normpath(path.replace("$PWD", ".", 1))
    return posixpath.normpath(posixpath.join(folder, path))
