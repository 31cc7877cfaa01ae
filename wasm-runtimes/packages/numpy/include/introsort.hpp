// A faster way to the very order that numpy's portable sorts give, equal values included.
//
// Its quicksort follows an index for each comparison, and branches on the result. This one makes the
// same exchanges, but finds them in a copy of the values as integers, 32 comparisons at a time.
#pragma once

#include <wasm_simd128.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <type_traits>
#include <utility>

#include <src/npysort/npysort_heapsort.h>

namespace rung {

// The keys that are compared at once. As many may be read on either side of a range.
constexpr int BLOCK = 32;
// numpy sorts a range of this many items by insertion.
constexpr int SHORT_RANGE = 16;
// Fewer items do not repay the copy, and the copy of more would take too much memory.
constexpr npy_intp FEWEST = 48;
constexpr npy_intp MOST = 1 << 24;

// An integer that is ordered as `value` is. The two zeros are equal, and NaN and NaT come last.
template <typename Tag, typename Value> int64_t key_of(Value value) {
    if constexpr (std::is_floating_point_v<Value>) {
        int64_t size = __builtin_bit_cast(int64_t, double(value)) & INT64_MAX;
        return value != value ? INT64_MAX : value < 0 ? -size : size;
    } else if constexpr (std::is_base_of_v<npy::date_tag, Tag>) {
        return uint64_t(value) - 1;
    } else if constexpr (std::is_unsigned_v<Value>) {
        return uint64_t(value) ^ INT64_MIN;
    } else {
        return value;
    }
}

// A bit for each of the `BLOCK` keys from `keys`, which is set if `compare` holds for that key.
template <typename Compare> uint32_t matches(const int64_t *keys, Compare compare) {
    auto four = [&](int at) {
        v128_t first = compare(wasm_v128_load(keys + at));
        v128_t second = compare(wasm_v128_load(keys + at + 2));
        return wasm_i32x4_shuffle(first, second, 0, 2, 4, 6);
    };
    auto eight = [&](int at) { return wasm_i16x8_narrow_i32x4(four(at), four(at + 4)); };
    auto sixteen = [&](int at) {
        return wasm_i8x16_bitmask(wasm_i8x16_narrow_i16x8(eight(at), eight(at + 8)));
    };
    return sixteen(0) | sixteen(16) << 16;
}

// Sorts `items` by `keys`, and moves the two together. A range includes both of its ends.
template <typename Item> class Introsort {
    int64_t *keys;
    Item *items;

    void exchange(int a, int b) const {
        std::swap(keys[a], keys[b]);
        std::swap(items[a], items[b]);
    }

    void order(int a, int b) const {
        bool is_reversed = keys[b] < keys[a];
        exchange(a, is_reversed ? b : a);
    }

    // Hoare's scheme, about the median of three. Returns where the pivot ends.
    int partition(int low, int high) const {
        int middle = low + (high - low) / 2;
        order(low, middle);
        order(middle, high);
        order(low, middle);
        v128_t pivot = wasm_i64x2_splat(keys[middle]);
        exchange(middle, high - 1);
        auto is_below = [pivot](v128_t pair) { return wasm_i64x2_lt(pair, pivot); };
        auto is_above = [pivot](v128_t pair) { return wasm_i64x2_gt(pair, pivot); };

        // The places in the two present blocks at which a scan from that side would stop.
        int left_block = low + 1;
        int right_block = high - 1 - BLOCK;
        uint32_t left_stops = ~matches(keys + left_block, is_below);
        uint32_t right_stops = ~matches(keys + right_block, is_above);
        for (int last_right = high - 1;;) {
            while (left_stops == 0) {
                left_block += BLOCK;
                left_stops = ~matches(keys + left_block, is_below);
            }
            while (right_stops == 0) {
                right_block -= BLOCK;
                right_stops = ~matches(keys + right_block, is_above);
            }
            int right_bit = BLOCK - 1 - __builtin_clz(right_stops);
            int left = left_block + __builtin_ctz(left_stops);
            int right = right_block + right_bit;
            if (left >= right) {
                // The left block may have been read before the last exchange put a stop in it.
                left = std::min(left, last_right);
                exchange(left, high - 1);
                return left;
            }
            exchange(left, right);
            last_right = right;
            left_stops &= left_stops - 1;
            right_stops ^= 1u << right_bit;
        }
    }

    void insert_each(int low, int high) const {
        for (int next = low + 1; next <= high; next++) {
            int64_t key = keys[next];
            Item item = items[next];
            int place = next;
            for (; place > low && key < keys[place - 1]; place--) {
                keys[place] = keys[place - 1];
                items[place] = items[place - 1];
            }
            keys[place] = key;
            items[place] = item;
        }
    }

  public:
    Introsort(int64_t *keys, Item *items) : keys(keys), items(items) {}

    // Once `depth` partitions have been made, the larger part of each goes to `heapsort`.
    template <typename Heapsort> void sort(int low, int high, int depth, Heapsort heapsort) const {
        // A copy's members stay in registers, whatever is stored through them.
        const Introsort sorter = *this;
        while (high - low >= SHORT_RANGE) {
            int pivot = sorter.partition(low, high);
            int first = low;
            int last = high;
            if (pivot - low < high - pivot) {
                first = pivot + 1;
                high = pivot - 1;
            } else {
                last = pivot - 1;
                low = pivot + 1;
            }
            depth--;
            if (depth < 0) {
                heapsort(items + first, last - first + 1);
            } else {
                sort(first, last, depth, heapsort);
            }
        }
        sorter.insert_each(low, high);
    }
};

// The keys of some items, with a block of room on either side.
class Keys {
    int64_t *memory = nullptr;

  public:
    // Makes none for a type or a count that is better left to numpy, or if memory is short.
    template <typename Tag, typename ValueAt> Keys(Tag, npy_intp count, ValueAt value_at) {
        using Value = typename Tag::type;
        if constexpr (std::is_arithmetic_v<Value> && (sizeof(Value) == 4 || sizeof(Value) == 8)) {
            if (count >= FEWEST && count <= MOST) {
                memory = static_cast<int64_t *>(malloc((count + 2 * BLOCK) * sizeof(int64_t)));
            }
            for (int i = 0; memory != nullptr && i < count; i++) {
                memory[BLOCK + i] = key_of<Tag>(value_at(i));
            }
        }
    }

    Keys(const Keys &) = delete;
    ~Keys() { free(memory); }

    explicit operator bool() const { return memory != nullptr; }
    int64_t *get() const { return memory + BLOCK; }
};

template <typename Item, typename Heapsort>
void introsort(int64_t *keys, Item *items, int count, Heapsort heapsort) {
    Introsort(keys, items).sort(0, count - 1, 2 * npy_get_msb(count), heapsort);
}

// Whether the keys have long runs or few values, either of which numpy's stable sort merges sooner.
inline bool suits_merging(const int64_t *keys, int count) {
    int falls = 0;
    int repeats = 0;
    for (int i = 1; i < count; i++) {
        falls += keys[i] < keys[i - 1];
        repeats += keys[i] == keys[0];
    }
    return std::min(falls, count - falls) < count / 64 || repeats > count / 16;
}

// Sorts `indices` by `keys`, and then each run of equal keys by where its indices were. Returns
// false, with the indices as they were, if the partitions have been too uneven.
inline bool sort_stably(int64_t *keys, npy_intp *indices, int count) {
    // An index has 31 bits at most, so its place fits above it.
    for (int place = 0; place < count; place++) {
        indices[place] |= npy_intp(place) << 32;
    }
    bool is_sorted = true;
    auto give_up = [&is_sorted](npy_intp *, int) { is_sorted = false; };
    introsort(keys, indices, count, give_up);
    for (int first = 0, end = 1; is_sorted && first < count; first = end++) {
        while (end < count && keys[end] == keys[first]) {
            end++;
        }
        if (end - first > 1) {
            std::copy(indices + first, indices + end, keys + first);
            introsort(keys + first, indices + first, end - first, give_up);
        }
    }
    for (int i = 0; i < count; i++) {
        keys[is_sorted ? i : indices[i] >> 32] = uint32_t(indices[i]);
    }
    std::copy(keys, keys + count, indices);
    return is_sorted;
}

// Each of these three returns false to leave the work to numpy.

template <typename Tag, typename Value> bool sort(Value *values, npy_intp count) {
    Keys keys(Tag(), count, [=](int i) { return values[i]; });
    if (keys) {
        auto heapsort = [](Value *part, int size) { heapsort_<Tag>(part, size); };
        introsort(keys.get(), values, count, heapsort);
    }
    return bool(keys);
}

template <typename Tag, typename Value>
bool argsort(Value *values, npy_intp *indices, npy_intp count) {
    Keys keys(Tag(), count, [=](int i) { return values[indices[i]]; });
    if (keys) {
        auto heapsort = [=](npy_intp *part, int size) { aheapsort_<Tag>(values, part, size); };
        introsort(keys.get(), indices, count, heapsort);
    }
    return bool(keys);
}

template <typename Tag> bool stable_argsort(void *start, npy_intp *indices, npy_intp count) {
    auto *values = static_cast<typename Tag::type *>(start);
    Keys keys(Tag(), count, [=](int i) { return values[indices[i]]; });
    return keys && !suits_merging(keys.get(), count) && sort_stably(keys.get(), indices, count);
}

}
