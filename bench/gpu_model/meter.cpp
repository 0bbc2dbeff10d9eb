// An Oclgrind plugin. It regroups one work-group's trace as warps of 32 lanes, and writes what
// they did, as JSON, to the file that METER_OUTPUT names.

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "llvm/IR/CFG.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "oclgrind/common.h"
// The others need common.h first.
#include "oclgrind/Context.h"
#include "oclgrind/Kernel.h"
#include "oclgrind/KernelInvocation.h"
#include "oclgrind/Memory.h"
#include "oclgrind/Plugin.h"
#include "oclgrind/WorkGroup.h"
#include "oclgrind/WorkItem.h"

using namespace llvm;
using namespace oclgrind;

namespace {

constexpr size_t WARP = 32, SECTOR = 32, LINE = 128, BANKS = 32, WORD = 4;

// Instructions

// The machine instructions for one lane of a built-in function, by a part of its name. The first
// match counts.
const std::pair<const char *, double> CALLS[] = {
    {"get_", 0},  {"llvm.dbg", 0}, {"lifetime", 0}, {"llvm.mem", 0}, {"fabs", 0},   {"pow", 60},
    {"lgamma", 80}, {"erfc", 45},  {"erf", 25},     {"tan", 25},     {"3sin", 25},  {"3cos", 25},
    {"log", 25},  {"frexp", 4},    {"ldexp", 4},    {"exp", 9},      {"sqrt", 9},   {"fmod", 25},
    {"clamp", 2},
};

size_t lanes_of(const Type *type) {
    return type->isVectorTy() ? cast<FixedVectorType>(type)->getNumElements() : 1;
}

// The type that an instruction works in.
const Type *working_type(const Instruction &instruction) {
    const bool from_operand = isa<CmpInst>(instruction) || isa<FPTruncInst>(instruction);
    return (from_operand ? instruction.getOperand(0) : &instruction)->getType();
}

double call_cost(const CallInst &call, double plain) {
    const StringRef name = call.getCalledFunction() ? call.getCalledFunction()->getName() : "";
    if (name.contains("vload") || name.contains("vstore")) return name.contains("half") ? 0.5 : 1;
    for (auto [part, cost] : CALLS)
        // Twice the digits take about twice the terms.
        if (name.contains(part))
            return call.getType()->getScalarType()->isDoubleTy() ? 2 * cost : cost;
    return plain;
}

// Roughly how many machine instructions one of LLVM's becomes.
double cost_of(const Instruction &instruction) {
    const Type *type = working_type(instruction);
    const bool wide = type->getScalarType()->isIntegerTy(64);
    const double lanes = lanes_of(type), plain = wide ? 2 : 1;
    switch (instruction.getOpcode()) {
    case Instruction::Alloca: case Instruction::BitCast: case Instruction::ExtractElement:
    case Instruction::ExtractValue: case Instruction::FNeg: case Instruction::Freeze:
    case Instruction::InsertElement: case Instruction::InsertValue: case Instruction::PHI:
    case Instruction::Ret: case Instruction::SExt: case Instruction::ShuffleVector:
    case Instruction::Trunc: case Instruction::ZExt:
        return 0;
    case Instruction::Br:
        return cast<BranchInst>(instruction).isConditional();
    case Instruction::Load:  // Private memory is registers.
        return cast<LoadInst>(instruction).getPointerAddressSpace() != AddrSpacePrivate;
    case Instruction::Store:
        return cast<StoreInst>(instruction).getPointerAddressSpace() != AddrSpacePrivate;
    case Instruction::SDiv: case Instruction::SRem: case Instruction::UDiv: case Instruction::URem:
        if (isa<Constant>(instruction.getOperand(1))) return lanes * (wide ? 6 : 3);
        return lanes * (wide ? 40 : 12);
    case Instruction::FDiv:
        return lanes * 9;
    case Instruction::Mul:
        return lanes * (wide ? 3 : 1);
    case Instruction::Call:
        return lanes * call_cost(cast<CallInst>(instruction), plain);
    default:
        return lanes * plain;
    }
}

bool uses_float64(const Instruction &instruction) {
    return working_type(instruction)->getScalarType()->isDoubleTy() &&
           !isa<LoadInst>(instruction) && !isa<SelectInst>(instruction);
}

// A whole kernel

// What is known of a kernel before it runs.
struct Analysis {
    std::unordered_map<const Instruction *, double> costs;
    double registers = 0;

    explicit Analysis(const Function &kernel) {
        for (const BasicBlock &block : kernel) price(block);
        find_varying(kernel);
        registers = most_live(kernel) + private_words(kernel) + SPARE_REGISTERS;
    }

  private:
    static constexpr int SPARE_REGISTERS = 8;
    std::unordered_set<const Value *> varying;  // Values that differ between work-items.

    // Addresses that differ by constants share one register, and the constant is in the access.
    void price(const BasicBlock &block) {
        std::set<std::vector<const Value *>> bases;
        for (const Instruction &instruction : block) {
            costs[&instruction] = cost_of(instruction);
            if (auto *address = dyn_cast<GetElementPtrInst>(&instruction)) {
                std::vector<const Value *> parts{address->getPointerOperand()};
                for (const Value *index : address->indices())
                    if (!isa<Constant>(index)) parts.push_back(index);
                const bool is_private = address->getPointerAddressSpace() == AddrSpacePrivate;
                costs[address] = !is_private && parts.size() > 1 && bases.insert(parts).second;
            }
        }
    }

    void find_varying(const Function &kernel) {
        for (size_t before = -1; before != varying.size();) {
            before = varying.size();
            for (const Instruction &instruction : instructions(kernel)) {
                auto *call = dyn_cast<CallInst>(&instruction);
                bool varies = isa<LoadInst>(instruction) ||
                              (call && call->getCalledFunction()->getName().contains("local_id"));
                for (const Value *operand : instruction.operands()) varies |= varying.count(operand);
                if (varies) varying.insert(&instruction);
            }
        }
    }

    // Uniform values, conditions, copies of a lane and addresses that are made on the spot take none.
    int words_of(const Value *value) const {
        const Type *type = value->getType();
        if (!varying.count(value) || type->getScalarType()->isIntegerTy(1)) return 0;
        if (isa<ShuffleVectorInst>(value) || isa<InsertElementInst>(value)) return 1;
        if (type->isPointerTy()) return type->getPointerAddressSpace() == AddrSpaceGlobal ? 2 : 0;
        const bool is_index = isa<ZExtInst>(value) || isa<SExtInst>(value);
        return lanes_of(type) * (type->getScalarSizeInBits() > 32 && !is_index ? 2 : 1);
    }

    // The most words that are live at any point.
    int most_live(const Function &kernel) const {
        std::map<const BasicBlock *, std::set<const Value *>> live_in;
        int most = 0;
        for (bool changed = true; changed;) {
            changed = false;
            for (const BasicBlock &block : reverse(kernel)) {
                std::set<const Value *> live;
                int words = 0;
                auto use = [&](const Value *value) {
                    if (words_of(value) && live.insert(value).second) words += words_of(value);
                };
                for (const BasicBlock *next : successors(&block)) {
                    for (const Value *value : live_in[next]) use(value);
                    for (const PHINode &phi : next->phis()) use(phi.getIncomingValueForBlock(&block));
                }
                for (const Instruction &instruction : reverse(block)) {
                    most = std::max(most, words);
                    if (live.erase(&instruction)) words -= words_of(&instruction);
                    if (!isa<PHINode>(instruction))
                        for (const Value *operand : instruction.operands()) use(operand);
                }
                changed |= live != live_in[&block];
                live_in[&block] = live;
            }
        }
        return most;
    }

    static size_t private_words(const Function &kernel) {
        size_t bytes = 0;
        for (const Instruction &instruction : instructions(kernel))
            if (auto *array = dyn_cast<AllocaInst>(&instruction))
                bytes += getTypeSize(array->getAllocatedType());
        return bytes / WORD;
    }
};

// The trace

// What one instruction did in each work-item.
struct Site {
    std::vector<uint32_t> runs;
    std::vector<std::vector<size_t>> addresses;
    size_t bytes = 0;
    bool local = false, store = false, atomic = false;
};

struct Counts {
    double instructions = 0, float64 = 0;  // Issued for whole warps.
    double lines = 0, local_passes = 0;    // Turns of the load and store unit.
    double atomic_sectors = 0;
    size_t trips = 0;  // The most times that a work-item waits for one global load.
    std::unordered_set<size_t> sectors;  // Those read and those written, each once.
    std::unordered_map<size_t, size_t> atomics;  // By global address.

    // One access by a warp, whose active lanes have these addresses.
    void access(const Site &site, const std::vector<size_t> &addresses) {
        std::vector<size_t> units;
        const size_t unit = site.local ? WORD : SECTOR;
        for (size_t address : addresses)
            for (size_t at = address / unit; at <= (address + site.bytes - 1) / unit; at++)
                units.push_back(at);
        // Lanes that load one word share it, but each atomic needs a turn of its own.
        if (!(site.local && site.atomic)) keep_distinct(units);
        if (site.local) {
            size_t banks[BANKS] = {};
            for (size_t word : units) banks[word % BANKS]++;
            local_passes += *std::max_element(banks, banks + BANKS);
            return;
        }
        if (site.atomic) {
            atomic_sectors += units.size();
            for (size_t address : addresses) atomics[address]++;
        }
        for (size_t &at : units) {
            sectors.insert(2 * at + site.store);
            at /= LINE / SECTOR;
        }
        keep_distinct(units);
        lines += units.size();
    }

    static void keep_distinct(std::vector<size_t> &values) {
        std::sort(values.begin(), values.end());
        values.erase(std::unique(values.begin(), values.end()), values.end());
    }
};

class Meter : public Plugin {
  public:
    using Plugin::Plugin;
    bool isThreadSafe() const override { return false; }

    void kernelBegin(const KernelInvocation *invocation) override {
        kernel = invocation->getKernel();
        items = invocation->getLocalSize().x;
        sites.clear();
    }

    void instructionExecuted(const WorkItem *item, const Instruction *instruction,
                             const TypedValue &) override {
        site_of(instruction).runs[item->getLocalID().x]++;
    }

    void memoryLoad(const Memory *memory, const WorkItem *item, size_t address,
                    size_t bytes) override {
        touch(memory, item, address, bytes, false, false);
    }

    void memoryStore(const Memory *memory, const WorkItem *item, size_t address, size_t bytes,
                     const uint8_t *) override {
        touch(memory, item, address, bytes, true, false);
    }

    void memoryAtomicLoad(const Memory *memory, const WorkItem *item, AtomicOp, size_t address,
                          size_t bytes) override {
        touch(memory, item, address, bytes, true, true);
    }

    void kernelEnd(const KernelInvocation *) override {
        const Analysis analysis(*kernel->getFunction());
        Counts counts;
        for (auto &[instruction, site] : sites) {
            auto known = analysis.costs.find(instruction);
            const double cost = known == analysis.costs.end() ? cost_of(*instruction) : known->second;
            for (size_t first = 0; first < items; first += WARP)
                count_warp(counts, *instruction, cost, site, first, std::min(items, first + WARP));
        }
        size_t hottest = 0;
        for (auto [address, count] : counts.atomics) hottest = std::max(hottest, count);
        FILE *file = fopen(getenv("METER_OUTPUT"), "w");
        fprintf(file,
                R"({"instructions": %f, "float64": %f, "lines": %f, "local_passes": %f, )"
                R"("sectors": %zu, "atomic_sectors": %f, "hottest_address": %zu, "trips": %zu, )"
                R"("registers": %f, "local_bytes": %zu})",
                counts.instructions, counts.float64, counts.lines, counts.local_passes,
                counts.sectors.size(), counts.atomic_sectors, hottest, counts.trips,
                analysis.registers, kernel->getLocalMemorySize());
        fclose(file);
    }

  private:
    const Kernel *kernel = nullptr;
    size_t items = 0;
    std::unordered_map<const Instruction *, Site> sites;

    Site &site_of(const Instruction *instruction) {
        Site &site = sites[instruction];
        site.runs.resize(items);
        return site;
    }

    void touch(const Memory *memory, const WorkItem *item, size_t address, size_t bytes, bool store,
               bool atomic) {
        const unsigned space = memory->getAddressSpace();
        if (space != AddrSpaceGlobal && space != AddrSpaceLocal) return;
        Site &site = site_of(item->getCurrentInstruction());
        site.addresses.resize(items);
        site.addresses[item->getLocalID().x].push_back(address);
        site.bytes = bytes;
        site.local = space == AddrSpaceLocal, site.store = store, site.atomic = atomic;
    }

    // A warp runs an instruction as often as its busiest lane does.
    static void count_warp(Counts &counts, const Instruction &instruction, double cost,
                           const Site &site, size_t first, size_t stop) {
        const double issued = cost * *std::max_element(&site.runs[first], &site.runs[0] + stop);
        counts.instructions += issued;
        if (uses_float64(instruction)) counts.float64 += issued;
        for (size_t turn = 0; site.bytes; turn++) {
            std::vector<size_t> addresses;
            for (size_t lane = first; lane < stop; lane++)
                if (turn < site.addresses[lane].size())
                    addresses.push_back(site.addresses[lane][turn]);
            if (addresses.empty()) break;
            counts.access(site, addresses);
            if (!site.local && !site.store) counts.trips = std::max(counts.trips, turn + 1);
        }
    }
};

Meter *meter;

// LLVM makes this of a rotation, and Oclgrind 21.10 lacks it.
void funnel_shift_left(WorkItem *item, const CallInst *call, const std::string &,
                       const std::string &, TypedValue &result, void *) {
    const unsigned bits = 8 * result.size;
    for (unsigned lane = 0; lane < result.num; lane++) {
        auto argument = [&](int i) { return item->getOperand(call->getArgOperand(i)).getUInt(lane); };
        const unsigned by = argument(2) % bits;
        result.setUInt(by ? argument(0) << by | argument(1) >> (bits - by) : argument(0), lane);
    }
}

}  // namespace

extern "C" void initializePlugins(Context *context) {
    workItemPrefixBuiltins.emplace_back("llvm.fshl", BuiltinFunction(funnel_shift_left, nullptr));
    context->registerPlugin(meter = new Meter(context));
}

extern "C" void releasePlugins(Context *context) {
    context->unregisterPlugin(meter);
    delete meter;
}
