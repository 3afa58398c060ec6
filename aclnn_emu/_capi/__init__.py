"""The C boundary: decodes arguments, looks up handles, turns failures into statuses."""
