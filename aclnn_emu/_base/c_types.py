"""The one table of C types. Each has a code, which the struct and ctypes modules both know."""

POINTER, ENUMERATION = "P", "i"
# These two have no value that a call could pass on, and no such code.
VOID, RECORD = "void", "record"

BUILT_IN = {
    "void": VOID,
    "bool": "?",
    "char": "b",
    "int": "i",
    "unsigned int": "I",
    "float": "f",
    "double": "d",
    "size_t": "L",
    "int8_t": "b",
    "int16_t": "h",
    "int32_t": "i",
    "int64_t": "l",
    "uint8_t": "B",
    "uint16_t": "H",
    "uint32_t": "I",
    "uint64_t": "L",
}
FLOATING, SIGNED = frozenset("fd"), frozenset("bhil")
