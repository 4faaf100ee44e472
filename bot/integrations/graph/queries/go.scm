(function_declaration name: (_) @name) @function
(method_declaration
  receiver: (parameter_list (parameter_declaration type: (_) @owner)) name: (_) @name) @method
(type_spec name: (_) @name) @type
(call_expression function: [(identifier) @use (selector_expression field: (_) @use)])
(argument_list (identifier) @use)
(type_identifier) @use
