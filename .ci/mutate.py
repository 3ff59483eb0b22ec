#!/usr/bin/env python3
"""Takes out each sync and each checksum check in turn, and names the test that notices.

It patches a copy of the tree so that FIRN_MUTANT picks the site to leave out, and so compiles
once. It fails if a mutant survives, or if a line looks like a site and no rule fits it.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CRATES = {"format": "firndb-format", "engine": "firndb"}

SWITCH = """
#[allow(missing_docs)]
pub fn is_mutant(number: usize) -> bool {
    static PICKED: std::sync::OnceLock<Option<usize>> = std::sync::OnceLock::new();
    *PICKED.get_or_init(|| std::env::var("FIRN_MUTANT").ok()?.parse().ok()) == Some(number)
}
"""

# Brackets nested up to three deep, and a chain of names, calls and indexes.
INSIDE = r"(?:[^()\[\]]|[(\[](?:[^()\[\]]|[(\[][^()\[\]]*[)\]])*[)\]])*"
CHAIN = rf"\*?\w(?:[\w.:?]|[(\[]{INSIDE}[)\]])*"
SKIP = r"(if OFF { Ok(()) } else { \g<0> })"
SUM = r"(?=.*(?:checksum|crc32|finalize\(\)))"


@dataclass(frozen=True)
class Rule:
    """How to switch off what `pattern` matches. OFF is true in the mutant."""

    kind: str
    pattern: str
    replacement: str


RULES = [
    Rule(
        "sync",
        rf"(?<![\w.])(?:[\w.]+\.)?sync(?:_folder|_names|_data)?\({INSIDE}\)",
        SKIP,
    ),
    Rule("sync", rf"{CHAIN}\.sync_all\(\)", SKIP),
    Rule("sync", r"[\w.]+\.sync_if_marked\(\)", r"if !OFF { \g<0> }"),
    Rule("sync", r"OpenFile::sync\b", "|file| OFF || file.sync().is_ok()"),
    Rule(
        "sync",
        rf"(\.(?:publish|write_new)\({INSIDE},\s+)true(,?\s*\))",
        r"\1!OFF\2",
    ),
    Rule(
        "sync",
        r"[\w.]+\.write_durably\(&([\w.]+), ([^()]*)\)",
        r"(if OFF { \1.file.write_at(\2) } else { \g<0> })",
    ),
    Rule("checksum", rf"{SUM}{CHAIN} == {CHAIN}", r"(OFF || \g<0>)"),
    Rule("checksum", rf"{SUM}{CHAIN} != {CHAIN}", r"(!OFF && \g<0>)"),
    Rule("checksum", rf"[\w.]+\.verify(?:_checksums)?\({INSIDE}\)", SKIP),
    Rule("checksum", rf"self\.check\(sector, {INSIDE}\)", SKIP),
    # The text of a stream's token ends with a checksum.
    Rule("checksum", r"token\.to_string\(\) == text", r"(OFF || \g<0>)"),
]

SUSPECT = re.compile(
    r"\bf?(?:data)?sync(?!_channel|::)(?:_\w+)?\(|::sync\b(?!::)|write_durably\("
    r"|crc32fast::hash|\.finalize\(\)|xxh3_64\(|checksum.*[=!]=|[=!]=.*checksum"
)
NOT_CODE = re.compile(r"\s*(?://|use |(?:pub(?:\(\w+\))? )?fn )")

# How many suspect lines of each file only compute a hash, and check none.
ONLY_COMPUTE = {
    "engine/src/changes/token.rs": 1,
    "engine/src/log/history.rs": 1,
    "engine/src/partitions/indexes.rs": 1,
    "engine/src/past/statement.rs": 1,
    "engine/src/storage/scratch.rs": 1,
    "format/src/log/markers.rs": 1,
    "format/src/log/record.rs": 2,
    "format/src/objects/table.rs": 1,
    "format/src/sectors.rs": 5,
    "format/src/values/keys.rs": 3,
}

# The quick and likely tests come first. A mutant that passes them all survives.
STAGES = {
    "sync": [
        ("engine", "durability::crashes"),
        ("engine", "durability::damage"),
        ("engine", "durability::system_calls"),
        ("engine", "durability::full_disk"),
        ("engine", "durability::simulation::the_power"),
        ("engine", "durability::simulation"),
    ],
    "checksum": [
        ("engine", "durability::checksums"),
        ("format", "damage"),
        ("format", "checksum"),
        ("format", "key_index::every_flipped"),
        ("engine", "durability::sweeps"),
    ],
}


@dataclass(frozen=True)
class Mutant:
    number: int
    kind: str
    place: str
    code: str


def matches(text: str) -> list[tuple[re.Match[str], Rule]]:
    """The sites of a file, in order."""

    def is_code(match: re.Match[str]) -> bool:
        return not NOT_CODE.match(text, text.rfind("\n", 0, match.start()) + 1)

    found = [(m, rule) for rule in RULES for m in re.finditer(rule.pattern, text)]
    return sorted((site for site in found if is_code(site[0])), key=lambda s: s[0].start())


def patch(name: str, text: str, mutants: list[Mutant]) -> str:
    """The file with a switch at each of its sites, which join `mutants`."""
    owner = "crate" if name.startswith("format/") else "firndb_format"
    patched, done, covered = "", 0, set[int]()
    for match, rule in matches(text):
        first, last = (text.count("\n", 0, at) + 1 for at in match.span())
        if match.start() < done:
            sys.exit(f"{name}:{first}: two sites overlap")
        covered.update(range(first, last + 1))
        switch = f"{owner}::is_mutant({len(mutants)})"
        patched += text[done : match.start()]
        patched += match.expand(rule.replacement.replace("OFF", switch))
        done = match.end()
        code = " ".join(match[0].split())
        mutants.append(Mutant(len(mutants), rule.kind, f"{name}:{first}", code))
    others = [
        f"{name}:{number}: {line.strip()}"
        for number, line in enumerate(text.splitlines(), 1)
        if SUSPECT.search(line) and not NOT_CODE.match(line) and number not in covered
    ]
    if len(others) != ONLY_COMPUTE.get(name, 0):
        advice = f"{name} needs a rule, or another count in ONLY_COMPUTE. No rule fits:"
        sys.exit("\n".join([advice, *others]))
    patched += text[done:]
    if name.endswith("/src/lib.rs"):
        patched = "#![allow(unused_parens)]\n" + patched
    return patched + (SWITCH if name == "format/src/lib.rs" else "")


def patched_sources(mutants: list[Mutant]) -> Iterator[tuple[str, str]]:
    for crate in CRATES:
        for path in sorted((ROOT / crate / "src").rglob("*.rs")):
            name = path.relative_to(ROOT).as_posix()
            # The simulated disk's syncs are no part of the product.
            if "/src/testing/" not in name:
                yield name, patch(name, path.read_text(), mutants)


def build(work: Path, sources: dict[str, str]) -> dict[str, Path]:
    """Compiles a patched copy of the tree, and gives each crate's test binary."""
    tree = work / "tree"
    shutil.rmtree(tree, ignore_errors=True)
    shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns(".*", "target"))
    for name, text in sources.items():
        (tree / name).write_text(text)
    command = ["cargo", "test", "--test=suite", "--no-run"]
    command += ["--message-format=json-render-diagnostics", f"--target-dir={work}"]
    command += [f"--package={package}" for package in CRATES.values()]
    built = subprocess.run(command, cwd=tree, stdout=subprocess.PIPE, check=True)
    messages = map(json.loads, built.stdout.splitlines())
    return {
        Path(message["manifest_path"]).parent.name: Path(message["executable"])
        for message in messages
        if message.get("executable")
    }


def first_failure(binary: Path, folder: Path, picks: list[str], mutant: str) -> str | None:
    """Runs tests until one fails, and gives its name."""
    with subprocess.Popen(
        [binary, "--test-threads=1", *picks],
        cwd=folder,
        env={**os.environ, "FIRN_MUTANT": mutant},
        stdout=subprocess.PIPE,
        text=True,
    ) as run:
        for line in run.stdout or []:
            if failed := re.match(r"test (\S+) \.\.\. FAILED", line):
                run.kill()
                return failed[1]
    if run.returncode:
        sys.exit(f"{binary} ended with {run.returncode} under the mutant {mutant!r}")
    return None


@cache
def require_pass(binary: Path, folder: Path, test: str) -> None:
    if first_failure(binary, folder, ["--exact", test], ""):
        sys.exit(f"{test} fails with no mutant")


def catcher(mutant: Mutant, binaries: dict[str, Path], tree: Path) -> str | None:
    for crate, pick in STAGES[mutant.kind]:
        binary, folder = binaries[crate], tree / crate
        if test := first_failure(binary, folder, [pick], str(mutant.number)):
            require_pass(binary, folder, test)
            return f"{crate} {test}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("place", nargs="*", help="only sites whose path:line has this")
    parser.add_argument("--list", action="store_true", help="find the sites and stop")
    parser.add_argument("--work", type=Path, default=ROOT / "target" / "mutants")
    given = parser.parse_args()

    mutants: list[Mutant] = []
    sources = dict(patched_sources(mutants))
    mutants = [m for m in mutants if any(p in m.place for p in given.place or [""])]
    if given.list:
        print("\n".join(f"{m.kind:8} {m.place}  {m.code}" for m in mutants))
        return 0

    work = given.work.resolve()
    binaries, survivors = build(work, sources), 0
    for mutant in mutants:
        test = catcher(mutant, binaries, work / "tree")
        survivors += test is None
        print(f"{mutant.place}  {mutant.code}\n    {test or 'SURVIVED'}", flush=True)
    syncs = sum(mutant.kind == "sync" for mutant in mutants)
    print(f"{syncs} syncs and {len(mutants) - syncs} checks, {survivors} survived")
    return 1 if survivors else 0


if __name__ == "__main__":
    sys.exit(main())
