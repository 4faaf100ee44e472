(function_definition name: (identifier) @name) @function
(class_definition name: (identifier) @name) @class
(module (expression_statement (assignment left: (identifier) @name) @variable))
(call function: [(identifier) @use (attribute attribute: (identifier) @use)])
(argument_list (identifier) @use)
(class_definition superclasses: (argument_list (attribute attribute: (identifier) @use)))
(decorator (identifier) @use)
(type (identifier) @use)
(import_from_statement name: [(dotted_name (identifier) @use) (aliased_import name: (dotted_name (identifier) @use))])
