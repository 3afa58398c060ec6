/* What the emulator can do and a product cannot, by the vendor's pages. The call goes ahead. */
#include "internal.h"

#define RULE "kernel.product-limit"
#define BIT(type) (1u << (type))

enum { A2 = 2201, MAX_ROWS = 4095 };

static const char *const NAMES[] = {
    [AC_F32] = "float",    [AC_F16] = "half",     [AC_BF16] = "bfloat16_t", [AC_F64] = "double",
    [AC_I4] = "int4b_t",   [AC_I8] = "int8_t",    [AC_U8] = "uint8_t",      [AC_I16] = "int16_t",
    [AC_U16] = "uint16_t", [AC_I32] = "int32_t",  [AC_U32] = "uint32_t",    [AC_I64] = "int64_t",
    [AC_U64] = "uint64_t"};

/* What Cast makes of each type. */
static const uint32_t CASTS[AC_I4 + 1] = {
    [AC_I4] = BIT(AC_F16),
    [AC_I8] = BIT(AC_F16),
    [AC_U8] = BIT(AC_F16),
    [AC_I16] = BIT(AC_F16) | BIT(AC_F32),
    [AC_I32] = BIT(AC_I16) | BIT(AC_I64) | BIT(AC_F16) | BIT(AC_F32),
    [AC_I64] = BIT(AC_I32) | BIT(AC_F32),
    [AC_F16] = BIT(AC_I4) | BIT(AC_I8) | BIT(AC_U8) | BIT(AC_I16) | BIT(AC_I32) | BIT(AC_F32),
    [AC_BF16] = BIT(AC_I32) | BIT(AC_F32),
    [AC_F32] = BIT(AC_I16) | BIT(AC_I32) | BIT(AC_I64) | BIT(AC_F16) | BIT(AC_BF16) | BIT(AC_F32)};

enum { ARITHMETIC = BIT(AC_I16) | BIT(AC_I32) | BIT(AC_F16) | BIT(AC_F32) };
enum { ATOMIC = ARITHMETIC | BIT(AC_I8) | BIT(AC_BF16) };

void check_vector_limits(const struct ac_vector *call)
{
    int from = call->src[0].type, to = call->dst.type, operation = call->operation;
    if (launch->arch != A2 || operation < AC_ADD || operation >= AC_GATHER || from < 0 || to < 0) {
        return;
    }
    if (operation == AC_CAST) {
        if (!(CASTS[from] & BIT(to))) {
            report(RULE, call->name, NULL,
                   "converts %s to %s, which A2 and A3 cannot do in one step", NAMES[from], NAMES[to]);
        }
    } else if (from == AC_BF16 || (operation <= AC_MIN && !(ARITHMETIC & BIT(from)))) {
        report(RULE, call->name, NULL, "computes in %s, which A2 and A3 cannot", NAMES[from]);
    } else if (operation == AC_COMPARE && from == AC_I32 && call->mode != AC_EQ) {
        report(RULE, call->name, NULL, "compares int32_t, for which A2 and A3 have only EQ");
    }
}

void check_copy_limits(const struct ac_copy *call)
{
    int type = core->registers.atomic_type;
    bool is_atomic = call->dst.is_global && core->registers.atomic_operation != AC_MOVE;
    if (launch->arch < A2 && !strcmp(call->name, "DataCopyPad")) {
        report(RULE, call->name, NULL, "does not exist on the 310P and the 910");
    } else if (MAX(call->left, call->right) > BLOCK) {
        report(RULE, call->name, NULL, "pads a row with %" PRId64 " bytes, but 32 is the most",
               MAX(call->left, call->right));
    } else if (launch->arch == A2 && call->rows > MAX_ROWS) {
        report(RULE, call->name, NULL, "moves %" PRId64 " rows, but A2 and A3 take at most %d",
               call->rows, MAX_ROWS);
    } else if (launch->arch == A2 && is_atomic && type >= 0 && !(ATOMIC & BIT(type))) {
        report(RULE, call->name, NULL, "is atomic in %s, which A2 and A3 cannot be", NAMES[type]);
    }
}
