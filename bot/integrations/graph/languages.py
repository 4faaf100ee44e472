"""The languages of the graph. In `queries/`, @name with a kind marks a definition, and @use a name that is used."""

from dataclasses import dataclass

from bot.domain.package_data import data_text


@dataclass(frozen=True)
class Language:
    name: str
    grammar: str  # module and function
    suffixes: str
    query_files: str

    @property
    def query(self) -> str:
        return "".join(data_text(f"integrations/graph/queries/{name}.scm") for name in self.query_files.split())


_LANGUAGES = (
    Language("Python", "tree_sitter_python.language", "py pyi", "python"),
    Language("JavaScript", "tree_sitter_javascript.language", "js jsx mjs cjs", "ecmascript jsx javascript"),
    Language("TypeScript", "tree_sitter_typescript.language_typescript", "ts mts cts", "ecmascript typescript"),
    Language("TypeScript", "tree_sitter_typescript.language_tsx", "tsx", "ecmascript typescript jsx"),
    Language("Go", "tree_sitter_go.language", "go", "go"),
    Language("Rust", "tree_sitter_rust.language", "rs", "rust"),
    Language("Java", "tree_sitter_java.language", "java", "java"),
    Language("C", "tree_sitter_c.language", "c h", "c"),
    Language("Bash", "tree_sitter_bash.language", "sh bash", "bash"),
)
_BY_SUFFIX = {suffix: language for language in _LANGUAGES for suffix in language.suffixes.split()}


def language_of(path: str) -> Language | None:
    _, dot, suffix = path.rpartition(".")
    return _BY_SUFFIX.get(suffix.lower()) if dot else None
