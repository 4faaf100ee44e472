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
