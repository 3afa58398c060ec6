/* The bounds-checked string functions that CANN ships. All are inline, so no library is needed.
 * After a failure the destination is zeroed or emptied, if it and its size are valid. */
#ifndef ACLNN_EMU_SECUREC_H
#define ACLNN_EMU_SECUREC_H

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int errno_t;

#define EOK 0
#define EINVAL_AND_RESET 150
#define ERANGE_AND_RESET 162
#define EOVERLAP_AND_RESET 182
#define SECUREC_MEM_MAX_LEN 0x7fffffffUL
#define SECUREC_STRING_MAX_LEN 0x7fffffffUL

static inline errno_t aclnn_emu_private_room(const void *dest, size_t destMax)
{
    return destMax == 0 || destMax > SECUREC_MEM_MAX_LEN ? ERANGE : dest ? EOK : EINVAL;
}

static inline errno_t memset_s(void *dest, size_t destMax, int c, size_t count)
{
    errno_t status = aclnn_emu_private_room(dest, destMax);
    if (status == EOK) {
        memset(dest, c, count < destMax ? count : destMax);
    }
    return status == EOK && count > destMax ? ERANGE_AND_RESET : status;
}

static inline errno_t memmove_s(void *dest, size_t destMax, const void *src, size_t count)
{
    errno_t status = aclnn_emu_private_room(dest, destMax);
    if (status != EOK) {
        return status;
    }
    if (!src || count > destMax) {
        memset(dest, 0, destMax);
        return src ? ERANGE_AND_RESET : EINVAL_AND_RESET;
    }
    memmove(dest, src, count);
    return EOK;
}

static inline errno_t memcpy_s(void *dest, size_t destMax, const void *src, size_t count)
{
    uintptr_t to = (uintptr_t)dest, from = (uintptr_t)src;
    int overlaps = src && to != from && (to < from ? from - to : to - from) < count;
    if (overlaps && count <= destMax && aclnn_emu_private_room(dest, destMax) == EOK) {
        memset(dest, 0, destMax);
        return EOVERLAP_AND_RESET;
    }
    return memmove_s(dest, destMax, src, count);
}

/* Puts at most `count` characters of `src`, and a terminator, at dest[start]. */
static inline errno_t aclnn_emu_private_put(char *dest, size_t destMax, size_t start,
                                            const char *src, size_t count)
{
    size_t length = 0;
    while (src && length < count && start + length < destMax && src[length]) {
        ++length;
    }
    if (!src || start + length >= destMax) {
        dest[0] = '\0';
        return src && start < destMax ? ERANGE_AND_RESET : EINVAL_AND_RESET;
    }
    memmove(dest + start, src, length);
    dest[start + length] = '\0';
    return EOK;
}

static inline errno_t strncpy_s(char *dest, size_t destMax, const char *src, size_t count)
{
    errno_t status = aclnn_emu_private_room(dest, destMax);
    return status == EOK ? aclnn_emu_private_put(dest, destMax, 0, src, count) : status;
}

static inline errno_t strcpy_s(char *dest, size_t destMax, const char *src)
{
    return strncpy_s(dest, destMax, src, SECUREC_STRING_MAX_LEN);
}

static inline errno_t strncat_s(char *dest, size_t destMax, const char *src, size_t count)
{
    errno_t status = aclnn_emu_private_room(dest, destMax);
    size_t start = 0;
    while (status == EOK && start < destMax && dest[start]) {
        ++start;
    }
    return status == EOK ? aclnn_emu_private_put(dest, destMax, start, src, count) : status;
}

static inline errno_t strcat_s(char *dest, size_t destMax, const char *src)
{
    return strncat_s(dest, destMax, src, SECUREC_STRING_MAX_LEN);
}

/* These return the length, or -1. Text longer than `count` is cut; longer than the room, dropped. */
static inline int vsnprintf_s(char *dest, size_t destMax, size_t count, const char *format,
                              va_list arguments)
{
    size_t room = count < destMax ? count + 1 : destMax;
    int length;
    if (aclnn_emu_private_room(dest, destMax) != EOK) {
        return -1;
    }
    length = format ? vsnprintf(dest, room, format, arguments) : -1;
    if (length < 0 || (count >= destMax && (size_t)length >= room)) {
        dest[0] = '\0';
    }
    return length >= 0 && (size_t)length < room ? length : -1;
}

static inline int vsprintf_s(char *dest, size_t destMax, const char *format, va_list arguments)
{
    return vsnprintf_s(dest, destMax, destMax, format, arguments);
}

static inline int snprintf_s(char *dest, size_t destMax, size_t count, const char *format, ...)
{
    va_list arguments;
    int length;
    va_start(arguments, format);
    length = vsnprintf_s(dest, destMax, count, format, arguments);
    va_end(arguments);
    return length;
}

static inline int sprintf_s(char *dest, size_t destMax, const char *format, ...)
{
    va_list arguments;
    int length;
    va_start(arguments, format);
    length = vsprintf_s(dest, destMax, format, arguments);
    va_end(arguments);
    return length;
}

#endif
