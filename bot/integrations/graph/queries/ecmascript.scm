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
