(class_heritage (identifier) @use)
