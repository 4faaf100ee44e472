"""The languages of the graph. In a query, @name with a kind marks a definition, and @use a name that is used."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Language:
    name: str
    grammar: str  # module and function
    suffixes: str
    query: str


_PYTHON = """
(function_definition name: (identifier) @name) @function
(class_definition name: (identifier) @name) @class
(module (expression_statement (assignment left: (identifier) @name) @variable))
(call function: [(identifier) @use (attribute attribute: (identifier) @use)])
(argument_list (identifier) @use)
(class_definition superclasses: (argument_list (attribute attribute: (identifier) @use)))
(decorator (identifier) @use)
(type (identifier) @use)
(import_from_statement name: [(dotted_name (identifier) @use) (aliased_import name: (dotted_name (identifier) @use))])
"""
_JAVASCRIPT = """
(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(class_declaration name: (_) @name) @class
(method_definition name: (_) @name) @method
(variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression)]) @function
(pair key: (property_identifier) @name value: [(arrow_function) (function_expression)]) @method
(call_expression function: [(identifier) @use (member_expression property: (_) @use)])
(new_expression constructor: [(identifier) @use (member_expression property: (_) @use)])
(arguments (identifier) @use)
(import_specifier name: (identifier) @use)
"""
_JSX = """
(jsx_opening_element name: (identifier) @use)
(jsx_self_closing_element name: (identifier) @use)
"""
_TYPESCRIPT = f"""{_JAVASCRIPT}
(abstract_class_declaration name: (_) @name) @class
(interface_declaration name: (_) @name) @interface
(type_alias_declaration name: (_) @name) @type
(enum_declaration name: (_) @name) @enum
(method_signature name: (_) @name) @method
(extends_clause value: (identifier) @use)
(type_identifier) @use
"""
_GO = """
(function_declaration name: (_) @name) @function
(method_declaration
  receiver: (parameter_list (parameter_declaration type: (_) @owner)) name: (_) @name) @method
(type_spec name: (_) @name) @type
(call_expression function: [(identifier) @use (selector_expression field: (_) @use)])
(argument_list (identifier) @use)
(type_identifier) @use
"""
_RUST = """
(function_item name: (_) @name) @function
(function_signature_item name: (_) @name) @function
(struct_item name: (_) @name) @struct
(enum_item name: (_) @name) @enum
(trait_item name: (_) @name) @trait
(type_item name: (_) @name) @type
(mod_item name: (_) @name) @module
(macro_definition name: (_) @name) @macro
(impl_item type: [(type_identifier) @name (generic_type type: (type_identifier) @name)]) @impl
(call_expression function: [(identifier) @use (field_expression field: (_) @use) (scoped_identifier name: (_) @use)])
(macro_invocation macro: (identifier) @use)
(token_tree (identifier) @use)
(type_identifier) @use
"""
_JAVA = """
(class_declaration name: (_) @name) @class
(record_declaration name: (_) @name) @class
(interface_declaration name: (_) @name) @interface
(enum_declaration name: (_) @name) @enum
(method_declaration name: (_) @name) @method
(constructor_declaration name: (_) @name) @constructor
(method_invocation name: (_) @use)
(type_identifier) @use
"""
_C = """
(function_definition declarator: [
  (function_declarator declarator: (identifier) @name)
  (pointer_declarator declarator: (function_declarator declarator: (identifier) @name))
  (pointer_declarator declarator: (pointer_declarator declarator: (function_declarator declarator: (identifier) @name)))
]) @function
(struct_specifier name: (_) @name body: (_)) @struct
(enum_specifier name: (_) @name body: (_)) @enum
(type_definition declarator: (type_identifier) @name) @type
(preproc_function_def name: (_) @name) @macro
(call_expression function: [(identifier) @use (field_expression field: (_) @use)])
(argument_list (identifier) @use)
(type_identifier) @use
"""
_BASH = """
(function_definition name: (word) @name) @function
(command_name (word) @use)
"""

_LANGUAGES = (
    Language("Python", "tree_sitter_python.language", "py pyi", _PYTHON),
    Language(
        "JavaScript",
        "tree_sitter_javascript.language",
        "js jsx mjs cjs",
        _JAVASCRIPT + _JSX + "(class_heritage (identifier) @use)",
    ),
    Language("TypeScript", "tree_sitter_typescript.language_typescript", "ts mts cts", _TYPESCRIPT),
    Language("TypeScript", "tree_sitter_typescript.language_tsx", "tsx", _TYPESCRIPT + _JSX),
    Language("Go", "tree_sitter_go.language", "go", _GO),
    Language("Rust", "tree_sitter_rust.language", "rs", _RUST),
    Language("Java", "tree_sitter_java.language", "java", _JAVA),
    Language("C", "tree_sitter_c.language", "c h", _C),
    Language("Bash", "tree_sitter_bash.language", "sh bash", _BASH),
)
_BY_SUFFIX = {suffix: language for language in _LANGUAGES for suffix in language.suffixes.split()}


def language_of(path: str) -> Language | None:
    _, dot, suffix = path.rpartition(".")
    return _BY_SUFFIX.get(suffix.lower()) if dot else None
