/*
 * usage: time_lookups GSYM ADDRESSES ROUNDS
 * ADDRESSES holds 64-bit numbers. Prints a line for each round, with the nanoseconds of: a lookup
 * by LLVM, by gsymfs_lookup and by gsymfs_lookup_many; then to open, look up and close, by LLVM and
 * by gsymfs. It fails if an answer is not LLVM's.
 */
#include <gsymfs.h>
#include <llvm/DebugInfo/GSYM/GsymReader.h>
#include <llvm/DebugInfo/GSYM/LookupResult.h>

#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <fstream>
#include <vector>

using llvm::gsym::GsymReader;
using address_list = llvm::ArrayRef<uint64_t>;

enum { MAX_FRAMES = 64, BATCH_SIZE = 64, OPENS = 500 };

template <typename Work> static double nanoseconds_each(size_t count, Work work)
{
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    return time.count() / static_cast<double>(count);
}

static llvm::gsym::SourceLocations ask_llvm(const GsymReader &reader, uint64_t address)
{
    auto result = llvm::expectedToOptional(reader.lookup(address));
    return result ? std::move(result->Locations) : llvm::gsym::SourceLocations();
}

static void look_up_each(const char *path, address_list addresses)
{
    gsymfs_frame frames[MAX_FRAMES];
    gsymfs_reader *reader = gsymfs_reader_open(path, nullptr);
    for (const uint64_t address : addresses)
        gsymfs_lookup(reader, address, frames, MAX_FRAMES);
    gsymfs_reader_close(reader);
}

static void look_up_in_batches(const char *path, address_list addresses)
{
    static gsymfs_frame frames[BATCH_SIZE * MAX_FRAMES];
    ptrdiff_t depths[BATCH_SIZE];
    gsymfs_reader *reader = gsymfs_reader_open(path, nullptr);
    for (size_t i = 0; i < addresses.size(); i += BATCH_SIZE)
        gsymfs_lookup_many(reader, &addresses[i],
                           std::min<size_t>(BATCH_SIZE, addresses.size() - i), frames, MAX_FRAMES,
                           depths);
    gsymfs_reader_close(reader);
}

static bool agree(const GsymReader &peer, const gsymfs_reader *reader, uint64_t address)
{
    gsymfs_frame frames[MAX_FRAMES];
    const auto wanted = ask_llvm(peer, address);
    bool is_same =
        gsymfs_lookup(reader, address, frames, MAX_FRAMES) == static_cast<ptrdiff_t>(wanted.size());
    for (size_t i = 0; is_same && i < std::min<size_t>(wanted.size(), MAX_FRAMES); i++)
        is_same = wanted[i].Name == frames[i].name && wanted[i].Dir == frames[i].directory &&
                  wanted[i].Base == frames[i].basename && wanted[i].Line == frames[i].line;
    if (!is_same)
        fprintf(stderr, "the answers for 0x%" PRIx64 " differ\n", address);
    return is_same;
}

/* gsymfs begins each round with nothing indexed. LLVM keeps nothing, so it takes only a share. */
static void time_round(const char *path, const GsymReader &peer, address_list all,
                       address_list share)
{
    const double theirs = nanoseconds_each(share.size(), [&] {
        for (const uint64_t address : share)
            ask_llvm(peer, address);
    });
    const double each = nanoseconds_each(all.size(), [&] { look_up_each(path, all); });
    const double many = nanoseconds_each(all.size(), [&] { look_up_in_batches(path, all); });
    double their_open = 0;
    double our_open = 0;
    for (const uint64_t address : share.take_front(OPENS)) {
        their_open += nanoseconds_each(
            OPENS, [&] { ask_llvm(llvm::cantFail(GsymReader::openFile(path)), address); });
        our_open += nanoseconds_each(OPENS, [&] { look_up_each(path, address); });
    }
    printf("%.1f %.1f %.1f %.1f %.1f\n", theirs, each, many, their_open, our_open);
}

int main(int count, char **words)
{
    gsymfs_reader *reader = count == 4 ? gsymfs_reader_open(words[1], nullptr) : nullptr;
    if (!reader)
        return 2;
    std::vector<uint64_t> numbers;
    std::ifstream file(words[2], std::ios::binary);
    for (uint64_t number = 0; file.read(reinterpret_cast<char *>(&number), sizeof number);)
        numbers.push_back(number);
    const address_list all = numbers;
    const GsymReader peer = llvm::cantFail(GsymReader::openFile(words[1]));
    for (const uint64_t address : all.take_front(all.size() / 20))
        if (!agree(peer, reader, address))
            return 1;
    gsymfs_reader_close(reader);
    const size_t rounds = strtoul(words[3], nullptr, 10);
    const size_t share = all.size() / std::max<size_t>(rounds, 20);
    for (size_t round = 0; round < rounds; round++)
        time_round(words[1], peer, all, all.slice(round * share, share));
}
