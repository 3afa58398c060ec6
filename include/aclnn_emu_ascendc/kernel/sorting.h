/* Sorting, highest first, into pairs of a score and an index. A pair has 8 bytes for any score. */
#pragma once

#include "rearrangements.h"

namespace AscendC {

template <class T> constexpr uint32_t GetSortLen(uint32_t pairs) { return pairs * 8 / sizeof(T); }
template <class T> constexpr uint32_t GetSortOffset(uint32_t pairs) { return GetSortLen<T>(pairs); }

template <class T>
void Sort32(const LocalTensor<T> &dst, const LocalTensor<T> &scores,
            const LocalTensor<uint32_t> &indices, int32_t repeats)
{
    emu::Run({"Sort32", AC_SORT}, {32, repeats}, emu::Tensor(dst), emu::Tensor(scores),
             emu::Tensor(indices));
}

/* Only the 310P has to prepare its scores. */
template <class T>
void Concat(LocalTensor<T> &prepared, const LocalTensor<T> &scores, const LocalTensor<T> &, int32_t)
{
    prepared = scores;
}

template <class T, bool isFullSort>
void Sort(const LocalTensor<T> &dst, const LocalTensor<T> &scores,
          const LocalTensor<uint32_t> &indices, const LocalTensor<T> &, int32_t repeats)
{
    emu::Extent groups = isFullSort ? emu::Extent{32 * repeats, 1} : emu::Extent{32, repeats};
    emu::Run({"Sort", AC_SORT}, groups, emu::Tensor(dst), emu::Tensor(scores),
             emu::Tensor(indices));
}

template <class T>
void Extract(const LocalTensor<T> &scores, const LocalTensor<uint32_t> &indices,
             const LocalTensor<T> &pairs, int32_t repeats)
{
    constexpr int FIRST_OF_TWO = 1, SECOND_OF_TWO = 2, FIRST_OF_FOUR = 3;
    emu::Run({"Extract", AC_GATHER_MASK, sizeof(T) == 2 ? FIRST_OF_FOUR : FIRST_OF_TWO},
             {GetSortLen<T>(32), repeats}, emu::Tensor(scores), emu::Tensor(pairs));
    emu::Run({"Extract", AC_GATHER_MASK, SECOND_OF_TWO}, {64, repeats}, emu::Tensor(indices),
             emu::Tensor(pairs));
}

template <class T> struct MrgSortSrcList {
    MrgSortSrcList() {}
    MrgSortSrcList(LocalTensor<T> first, LocalTensor<T> second, LocalTensor<T> third,
                   LocalTensor<T> fourth)
        : src1(first), src2(second), src3(third), src4(fourth) {}
    LocalTensor<T> src1, src2, src3, src4;
};

struct MrgSort4Info {
    MrgSort4Info() {}
    MrgSort4Info(const uint16_t *lengths, bool stopsEarly, uint16_t lists, uint16_t repeats)
        : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
          ifExhaustedSuspension(stopsEarly), validBit(lists), repeatTimes(repeats) {}
    uint16_t elementLengths[4] = {};
    bool ifExhaustedSuspension = false;
    uint16_t validBit = 0;
    uint8_t repeatTimes = 1;
};

template <class T>
void MrgSort(const LocalTensor<T> &dst, const MrgSortSrcList<T> &src, const MrgSort4Info &params)
{
    const uint64_t lists[] = {src.src1.GetPhyAddr(), src.src2.GetPhyAddr(), src.src3.GetPhyAddr(),
                              src.src4.GetPhyAddr()};
    emu::Operation merge = {"MrgSort", AC_MERGE, params.ifExhaustedSuspension, {}, lists};
    for (int i = 0; i < 4; ++i) {
        merge.options[i] = params.validBit >> i & 1 ? params.elementLengths[i] : 0;
    }
    emu::Run(merge, {0, params.repeatTimes}, emu::Tensor(dst), {});
}

template <class T, bool isExhaustedSuspension = false>
void MrgSort(const LocalTensor<T> &dst, const MrgSortSrcList<T> &src, const uint16_t *lengths,
             uint32_t *taken, uint16_t validBit, int32_t repeats)
{
    MrgSort(dst, src, MrgSort4Info(lengths, isExhaustedSuspension, validBit, repeats));
    for (int i = 0; i < 4 && isExhaustedSuspension; ++i) {
        taken[i] = emu::Core().merged[i];
    }
}

inline void GetMrgSortResult(uint16_t &first, uint16_t &second, uint16_t &third, uint16_t &fourth)
{
    const uint16_t *taken = emu::Core().merged;
    first = taken[0], second = taken[1], third = taken[2], fourth = taken[3];
}

}  // namespace AscendC
