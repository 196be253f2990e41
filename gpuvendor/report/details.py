"""The words for each finding's code."""

import string
from collections.abc import Callable, Sequence
from typing import Any

from gpuvendor.report import kernels, wording
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.model import THROUGHPUTS, Finding

_UNREPORTED = "but no test result records it"

# A name in braces is one of the finding's facts. A list is cut to its first few.
_TEMPLATES = {
    Code.NONE: "",
    Code.PASSED: "",
    Code.ADDED: "",
    Code.WITHIN_GATE: "",
    Code.FAILS: "{new}",
    Code.KNOWN: "{new}",
    Code.FLAKY: "{new}",
    Code.SKIPPED: "{after}: {new}",
    Code.FLAKY_AT_OLD: "passes only sometimes at the old pin",
    Code.NEWLY_FLAKY: "flaky at the new pin only, which may be a race: {new}",
    Code.MORE_FLAKY: "flaky at both pins, but more often at the new: {new}",
    Code.FLAKY_DIFFERENTLY: "flaky at both pins, but in another way at the new: {new}",
    Code.FLAKY_NOW_FAILS: "flaky at the old pin, and always fails at the new: {new}",
    Code.UNSUPPORTED: "no longer supported: {new}",
    Code.FAILED_NOW_UNSUPPORTED: "failed at the old pin, and is refused at the new: {new}",
    Code.CONFLICT: "the packages cannot be installed together: {new}",
    Code.IMAGE_TOO_NEW: "the new image is too new for the driver: {why}; "
    "update the driver, or hold the pin back with policy.allow",
    Code.NEITHER_BUILDS: "it does not build at either pin: {new}\nat the old: {old}",
    Code.CANNOT_JUDGE: "{why}",
    Code.CANNOT_RUN: "{why}",
    Code.NOT_ASKED_FOR: "not asked for",
    Code.NO_TARGET_RAN: "no target ran; add one to gpuvendor.yaml",
    Code.REPORT_MISSING: "no report was given for this cell",
    Code.GATE_WAIVED: "the cell was run without this gate; run it whole, or give `report` the same --require",
    Code.NOT_STARTED: "this test could not be started at either pin; have the build make its program\n{new}",
    Code.NO_MEMORY: "the GPU had no memory for {count} of the cases, such as {example}; "
    "run it on a GPU that nothing else is using",
    Code.IGNORED_FILE: "the trial does not have {files}, since git does not track it; "
    "add it to git, or name it under `include_ignored` in gpuvendor.yaml",
    Code.LFS_POINTER: "{files} is a Git LFS pointer, not the file; run `git lfs pull`",
    Code.NEEDS_BUILD_MACHINE: "it fails at both pins, and may need a file of the machine that built it"
    "\n{new}",
    Code.HEADER_NOT_READ: "{file} includes {headers}, which {pin} changed and no build or test read; "
    "add that file to a target, or name it in gate.ignore",
    Code.SOURCE_NOT_LISTED: "{file} includes {pin}, but is in no `compile` list; "
    "add a target for the project's own build, or list the file, or name it in gate.ignore",
    Code.NOT_OPTIMISED: "the host code was compiled without optimisation, which may hide a slowdown; "
    "set CMAKE_BUILD_TYPE in the build's `options`",
    Code.GATE_NOT_REACHED: "this check ran and read nothing that comes from {pins}, so it is no evidence",
    Code.PIN_NOT_TESTED: "this check ran and read nothing that comes from {pins}",
    Code.BUILD_NOT_TESTED: "the build used {pins}, but this check ran nothing that the build made; "
    "run what the build makes",
    Code.NEW_PIN_NOT_USED: "neither the compiled output nor the tests use {pin} {version}; "
    "check the include paths",
    Code.PIN_EDITED: "the trial did not use the pinned files: it rewrote {files} of {pin}",
    Code.OTHER_DOWNLOAD: "the trial did not use the pinned files: "
    "the build downloaded another {files} of {pin}",
    Code.OTHER_COPY: "another copy was used in place of {pin}: {files}",
    Code.OTHER_BUILD: "the check used {files}, which is not the one that the trial built",
    Code.WORKING_TREE: "{files} was read from the working tree, and not from the trial's copy; "
    "name it by a path from the project's root, or set PYTHONPATH in the command",
    Code.SHARED_FILE: "{files} is shared by both pins, so one may use what the other made; "
    "keep it in the project, and delete the shared one",
    Code.SANITIZER: "at the new pin only, a sanitizer reports:",
    Code.FAILURE_PRINTED: f'at the new pin only, it prints "{{line}}", {_UNREPORTED}',
    Code.NO_PROGRAM_PASSED: "{program} ended with {exit:ending}, though the command ends well, "
    "and nothing else ran the pin's code; let the command pass that exit code on",
    Code.OTHER_EXIT_CODE: "the same cases fail at both pins, but the command now ends with {ending}",
    Code.UNREPORTED_FAILURE: "it fails at the new pin only, but the command's results do not say so: {new}",
    Code.VANISHED: "vanished: it ran at the old pin and is missing at the new",
    Code.NEWLY_SKIPPED: "newly skipped: {new}",
    Code.UPSTREAM_CASE_GONE: "{pin} no longer runs this test of its own",
    Code.FEWER_TESTS: "{new} tests passed at the new pin, and {old} at the old",
    Code.SOURCE_NOT_COMPILED: "the build no longer compiles this source, though it ends well",
    Code.SOURCE_NOT_LINKED: "the build no longer links this source into anything, though it ends well",
    Code.STEP_FAILS: "a step that reads this source fails at the new pin only, though the build ends well",
    Code.STEP_FAILS_AT_BOTH: "this source does not compile at either pin, though the build ends well",
    Code.SYMBOL_LOST: "the build no longer defines this function of the project, though it ends well",
    Code.SYMBOL_UNRESOLVED: "{library} may no longer load: "
    "it needs {symbol}, which nothing that it links defines",
    Code.TOO_FEW_PASSED: "{idle} of {total} cases are skipped or fail at both pins, so little was compared; "
    "run them where they can pass, name them in gate.ignore, or raise gate.max_skipped",
    Code.KERNELS_NOT_READ: "it is not known which kernels changed: {why}",
    Code.KERNELS_COMPARED: "",
    Code.NO_LAUNCHES: "there was no kernel to time",
    Code.NO_MORE_LAUNCHES: "the tests launched kernels at the old pin, and launch none at the new",
    Code.NOT_TIMED: "the kernels were not timed, since the verdict was known already",
    Code.FAR_SLOWER: "it takes {new_seconds:time}, and took {old_seconds:time} at the old pin "
    "(the shortest of {runs} or more runs each)",
    Code.OLD_SIDE_UNPROVED: "it fails at both pins, but the old side ran commands or code that were changed "
    "with the pin; commit those changes apart from the move\n{new}",
    Code.TRACER_BLIND: "the tracer cannot see which files were read, as {why}",
    Code.NO_OLD_TIME: "it gave no time at the old pin, so there is nothing to compare",
    Code.SLOW_MEAN: "the median holds, but some iterations are so slow that the mean is {ratio:change}",
    Code.LICENCE: "{difference}",
}


class _Formatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec == "ending":
            return "a signal" if value is None else f"exit code {value}"
        if format_spec == "time":
            return wording.duration(value)
        if format_spec == "change":
            return f"{value - 1:+.0%}"
        return few(value) if isinstance(value, list | tuple) else str(value)


def few(names: Sequence[str], most: int = 3) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def _fixed(finding: Finding) -> str:
    return f"was: {finding.facts['old'] or finding.facts['before']}"


def _without_baseline(finding: Finding) -> str:
    facts = finding.facts
    before = {"missing": "absent", "unsupported": "refused"}.get(facts["before"], "did not run")
    after = "fails" if facts["after"] == "failed" else f"is {facts['after']}"
    return f"{before} at the old pin, and {after} at the new: {facts['new']}"


def _not_built(finding: Finding) -> str:
    at, error = finding.facts["at"], finding.facts["error"]
    if at in ("old", "new"):
        return f"it does not build at the {at} pin"
    return f"it does not build at either pin: {error}" if at else f"it does not build: {error}"


def _setting(finding: Finding) -> str:
    what = f"the cell's `{finding.case}`" if finding.case in ("cxx", "cuda") else f"the flag {finding.case}"
    return f"nothing was compiled with {what}; have the build take $CXX, $CUDACXX and $CXXFLAGS"


def _differently(finding: Finding) -> str:
    facts = finding.facts
    if facts["how"] == "other kind":
        before, after = facts["old_kind"] or "of another kind", facts["new_kind"] or "another kind of failure"
        how = f"it is now {after}, and was {before}"
    else:
        how = f"it {'no longer' if facts['how'] == 'lost line' else 'now'} says: {facts['line'][:200]}"
    return f"it fails at both pins, but not in the same way: {how}\n{facts['new']}"


def _program_fails(finding: Finding) -> str:
    facts = finding.facts
    when = (
        f"{facts['new']} times at the new pin and {facts['old']} at the old"
        if facts["old"]
        else "at the new pin only"
    )
    return _Formatter().format("{program} ended with {exit:ending} ", **facts) + f"{when}, {_UNREPORTED}"


def _stopped(finding: Finding) -> str:
    by = finding.facts["by"]
    causes = {
        "line": "it ended at a line that failed, so its later lines did not run",
        "runner": f"the runner gave up ({by})",
        "script": f"{by} ended at a command that failed, so its later commands may not have run",
        "ending": f"no case explains its ending ({by}), so later cases may not have run",
    }
    remedy = "let it go on after a failure, or fix that failure"
    return f"the tests stopped early: {causes[finding.facts['cause']]}; {remedy}"


def _why_unsettled(finding: Finding) -> str:
    if finding.facts["is_cut_short"]:
        return "the verdict was known already"
    return "use a quieter machine, or raise gate.time_budget"


def _past_gate(finding: Finding) -> str:
    measure = finding.measure
    assert measure and measure.ratio
    change = 1 / measure.ratio if measure.metric in THROUGHPUTS else measure.ratio
    return f"{measure.name} is {change - 1:+.1%}, confirmed in fresh processes"


def _noisy(finding: Finding) -> str:
    measure = finding.measure
    assert measure
    between = f"the {measure.name} ratio is between {measure.low:.3f} and {measure.high:.3f}"
    return f"noise hides the answer: {between} after {measure.pairs} pairs; {_why_unsettled(finding)}"


def _slow_processes(finding: Finding) -> str:
    measure, facts = finding.measure, finding.facts
    assert measure and measure.ratio
    tail = f"{facts['new']} of {measure.pairs} processes were far slower at the new pin"
    tail += f", and {facts['old']} at the old"
    if finding.status == "undecided":
        return f"{tail}; {_why_unsettled(finding)}"
    return f"{tail}, so the mean is {measure.ratio - 1:+.1%}"


def _spill(finding: Finding) -> str:
    before = "a new kernel" if finding.facts["old"] is None else f"was {finding.facts['old']}"
    return f"spills {wording.count(finding.facts['new'], 'byte')} a thread to local memory ({before})"


def _spills_not_counted(finding: Finding) -> str:
    return f"spills cannot be counted: {finding.facts['why'] or 'the build left no kernel'}"


def _pin_not_used(finding: Finding) -> str:
    pin = finding.facts["pin"]
    if kept := finding.facts.get("kept"):
        return f"this target's environment keeps {pin} {kept} on both sides"
    return f"neither the compiled output nor the tests of this target use {pin}"


def _target_not_reached(finding: Finding) -> str:
    return f"{_pin_not_used(finding)}, so it is no evidence"


def _places(lines: Sequence[dict[str, Any]]) -> list[str]:
    return [f"{line['file']}:{line['line']}" if line["line"] else line["file"] for line in lines]


def _new_warning(finding: Finding) -> str:
    own, other = _places(finding.facts["own"]), _places(finding.facts["other"])
    where = f"{few(own)} (in {few(other)})" if own and other else few(own or other)
    return f"{finding.facts['text']}\nat {where}"


_FUNCTIONS: dict[Code, Callable[[Finding], str]] = {
    Code.FIXED: _fixed,
    Code.FAILS_WITHOUT_BASELINE: _without_baseline,
    Code.NOT_BUILT: _not_built,
    Code.SETTING_NOT_USED: _setting,
    Code.PIN_NOT_USED: _pin_not_used,
    Code.TARGET_NOT_REACHED: _target_not_reached,
    Code.FAILS_DIFFERENTLY: _differently,
    Code.PROGRAM_FAILS: _program_fails,
    Code.STOPPED_EARLY: _stopped,
    Code.PAST_GATE: _past_gate,
    Code.NOISY: _noisy,
    Code.SLOW_PROCESSES: _slow_processes,
    Code.KERNEL_NOT_LAUNCHED: kernels.not_launched,
    Code.LAUNCHES_NOT_RECORDED: kernels.not_recorded,
    Code.SPILL: _spill,
    Code.NEW_WARNING: _new_warning,
    Code.SPILLS_NOT_COUNTED: _spills_not_counted,
}


def _causes(causes: Sequence[dict[str, Any]], first_error: str) -> list[str]:
    """A line for each cause of a failed build, unless its first error has said it all."""
    places = [place for cause in causes for place in (*cause["own"], *cause["other"])]
    if len(places) < 2 and all(place["file"].rpartition("/")[2] in first_error for place in places):
        return []
    files = dict.fromkeys(line["file"] for cause in causes for line in cause["own"])
    lines = [f"to fix: {', '.join(files)}"] if len(files) > 1 else []
    for cause in causes:
        own, other = _places(cause["own"]), _places(cause["other"])
        inside = f" (in {few(other)})" if own and other else ""
        lines.append(f"{', '.join(own) or few(other)}: {cause['error']}{inside}")
    return lines


def detail(finding: Finding) -> str:
    """The words for any finding but a gap in the evidence, whose cause lies in the report's others."""
    facts = finding.facts
    if finding.code in _FUNCTIONS:
        text = _FUNCTIONS[finding.code](finding)
    else:
        text = _Formatter().format(_TEMPLATES[finding.code], **facts)
    if "report" in facts and facts["report"] not in text:
        text += f" {facts['report']}" if finding.code is Code.SANITIZER else f"\n{facts['report']}"
    text += "".join(f"\n{line}" for line in _causes(facts.get("causes", ()), text))
    if "kernels" in facts:
        text += "".join(f"\n{line}" for line in kernels.causes(facts))
    if "new_runs" in facts:
        text += f"\nit failed in {facts['new_failures']} of {facts['new_runs']} runs at the new pin"
        text += f", and in {facts['old_failures']} of {facts['old_runs']} runs at the old"
    return f"{facts['ignored']} ({text})" if "ignored" in facts else text
