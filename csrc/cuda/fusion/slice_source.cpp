// The source of a program along slices. In it, s7 has node 7 for each of a thread's slices, and e7
// for each of its elements.
#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include "cuda/fusion/slice_variant.h"
#include "cuda/fusion/writer.h"

namespace thops::cuda {
namespace {

using fuse::Node;
using fuse::NodeId;
using fuse::Op;
using std::to_string;

// Past this, unrolling costs the compiler seconds. The arrays then lie in local memory.
constexpr int64_t kMaxUnrolledCost = 16384;

class SliceGenerator : SourceWriter {
 public:
  SliceGenerator(const fuse::StagedKernel& kernel, const SliceVariant& variant)
      : SourceWriter(kernel),
        staged_(kernel),
        variant_(variant),
        shape_(variant.shape),
        shared_(kernel, variant),
        may_overflow_(sums_that_may_overflow(kernel)),
        inputs_(static_cast<int>(kernel.inputs.size())),
        rounds_(static_cast<int>(kernel.rounds.size())),
        is_unrolled_(cost_of(kernel) * shape_.thread_elements() <= kMaxUnrolledCost),
        unroll_(is_unrolled_ ? "#pragma unroll\n" : "#pragma unroll 1\n") {
    for (const fuse::Round& round : kernel.rounds)
      std::ranges::copy(round.reductions, std::back_inserter(reductions_));
  }

  std::string run() && {
    declarations();
    functions();
    if (shape_.is_split == 0) pass(0, 0, rounds_);
    for (int round = 0; shape_.is_split != 0 && round < rounds_; ++round) {
      pass(round, round, round + 1);
      if (!staged_.rounds[round].reductions.empty()) merge(round);
    }
    if (shape_.is_split != 0 && has_closing_pass(staged_)) pass(rounds_, rounds_, rounds_);
    return std::move(out_).str();
  }

 private:
  const Node& node_at(NodeId id) const { return kernel_.nodes[id]; }
  NodeId terms_of(NodeId reduction) const { return node_at(reduction).operands[0]; }
  bool is_staged(int operand) const { return variant_.operands[operand].access == Access::Staged; }
  bool is_held(int input) const { return !is_staged(input) && !variant_.operands[input].is_shared; }
  int64_t index_of(NodeId reduction) const {
    return std::ranges::find(reductions_, reduction) - reductions_.begin();
  }

  std::string template_arguments(int operand) const {
    const DType type =
        operand < inputs_ ? kernel_.inputs[operand].type : kernel_.outputs[operand - inputs_].type;
    return '<' + format_of(type) + ", " + to_string(operand);
  }

  std::string rule_of(NodeId id) const {
    const Op op = node_at(id).op;
    const std::string type = type_of(terms_of(id));
    if (op == Op::Peak) return "PeakRule<" + type + '>';
    if (op == Op::Excess) return "ExcessRule<" + type + '>';
    if (!is_floating(node_at(id).type)) return "IntegerTotalRule";
    return (op == Op::Mean ? "MeanRule<" : "TotalRule<") + type +
           (may_overflow_[id] ? ", true>" : ", false>");
  }

  void declarations() {
    const int operands = inputs_ + static_cast<int>(kernel_.outputs.size());
    out_ << "#include \"cuda/fusion/generated/slice_shape.h\"\n"
         << "constexpr thops::cuda::SliceShape kShape{";
    for (const int field : std::bit_cast<std::array<int, sizeof shape_ / sizeof(int)>>(shape_))
      out_ << field << ", ";
    out_ << "};\nconstexpr int kWordCount = " << SliceWords{shape_.rank}.address(operands) << ";\n"
         << "#include \"cuda/fusion/generated/operands.cuh\"\n"
         << "#include \"cuda/fusion/generated/reduction.cuh\"\n";
    for (int i = 0; i < operands; ++i) {
      out_ << "using Operand" << i << " = Operand" << template_arguments(i) << ", Access("
           << static_cast<int>(variant_.operands[i].access) << "), " << shared_.runs[i] << ">;\n";
    }
    for (const NodeId id : reductions_)
      out_ << "using Rule" << id << " = thops::fuse::" << rule_of(id) << ";\n";
  }

  void merge(int round) {
    out_ << "extern \"C\" __global__ void thops_merge" << round
         << "(const __grid_constant__ Arguments a) {\n";
    int index_in_round = 0;
    for (const NodeId id : staged_.rounds[round].reductions) {
      out_ << "  merge_entries<Rule" << id << ">(a, " << index_of(id) << ", " << index_in_round++
           << ");\n";
    }
    out_ << "}\n";
  }

  // One kernel, which runs those rounds.
  void pass(int name, int first, int end) {
    is_last_pass_ =
        end == rounds_ && (first == end || shape_.is_split == 0 || !has_closing_pass(staged_));
    out_ << "__device__ __forceinline__ void body" << name << "(const Arguments& a, Seat seat) {\n";
    body(first, end);
    out_ << "}\nextern \"C\" __global__ void __launch_bounds__(kThreads, "
         << variant_.blocks_per_multiprocessor << ") ";
    if (shape_.cluster > 1) out_ << "__cluster_dims__(" << shape_.cluster << ", 1, 1) ";
    out_ << "thops_pass" << name << "(const __grid_constant__ Arguments a) {\n"
         << "  Seat seat(a, " << (name % 2 == 1 && first < end) << ");\n"
         << "  open_boards(" << rounds_ << ");\n";
    if (variant_.has_full_copy != 0 && shape_.is_whole == 0 && is_unrolled_ && first < end) {
      out_ << "  if (seat.is_among_full()) {\n    seat.packs = kPacks;\n    return body" << name
           << "(a, seat);\n  }\n";
    }
    out_ << "  body" << name << "(a, seat);\n}\n";
  }

  void body(int first, int end) {
    std::vector<int> accumulated;
    for (int round = first; round < end; ++round) {
      std::ranges::copy_if(staged_.rounds[round].outputs, std::back_inserter(accumulated),
                           [&](int output) { return staged_.output_accumulates[output]; });
    }
    for (const int output : accumulated)
      out_ << "  " << type_of(kernel_.outputs[output].node) << " out" << output
           << "[kElements] = {};\n";
    if (shape_.has_steps != 0) {
      out_ << "#pragma unroll 1\n  for (int step = 0; step < a[SliceWords::kSteps]; ++step) {\n"
           << "  seat.move_to(step);\n";
    }
    const bool uses_runs = step(first, end);
    if (shape_.has_steps != 0)
      out_ << (uses_runs ? "  meet();\n" : "") << "  }\n  seat.move_to(0);\n";
    for (const int output : accumulated)
      out_ << "  Operand" << inputs_ + output << "::store(seat, out" << output << ");\n";
  }

  std::set<int> inputs_among(const std::vector<NodeId>& nodes) const {
    std::set<int> inputs;
    for (const NodeId id : nodes) {
      if (node_at(id).op == Op::Input && node_at(id).varies)
        inputs.insert(static_cast<int>(node_at(id).payload));
    }
    return inputs;
  }

  std::vector<NodeId> kept_before(int round) const {
    return staged_.kept_before(shape_.is_split != 0 ? 0 : round);
  }

  // The sums of the steps leave room for few threads, which cannot cover memory's latency.
  void prefetch(const std::set<int>& read) {
    out_ << "  if (step + 1 < a[SliceWords::kSteps]) {\n    Seat next = seat;\n"
         << "    next.move_to(step + 1);\n";
    for (int input = 0; input < inputs_; ++input) {
      if (variant_.operands[input].is_shared != 0 || kernel_.inputs[input].is_uniform) continue;
      if (read.contains(input)) out_ << "    Operand" << input << "::prefetch(next);\n";
      if (!staged_.input_varies[input])
        out_ << "    Operand" << input << "::prefetch_of_slices(next);\n";
    }
    out_ << "  }\n";
  }

  // Returns whether it stages an operand.
  bool step(int first, int end) {
    std::set<int> read;
    std::vector<int> drained;
    for (int round = first; round < end; ++round) {
      const fuse::Round& own = staged_.rounds[round];
      read.merge(inputs_among(staged_.needs_of(staged_.targets_of(own), kept_before(round))));
      std::ranges::copy_if(own.outputs, std::back_inserter(drained),
                           [&](int output) { return is_staged(inputs_ + output); });
    }
    // All loads from memory start at once.
    for (const int input : read) {
      out_ << "  Operand" << input << " in" << input << ";\n";
      if (is_staged(input)) out_ << "  in" << input << ".fetch(seat);\n";
      if (is_held(input)) out_ << "  in" << input << ".load(seat);\n";
    }
    if (shape_.has_steps != 0) prefetch(read);
    const bool fetches = std::ranges::any_of(read, [&](int input) { return is_staged(input); });
    used_inputs_.clear();
    for (int stage = 0; stage <= first; ++stage) slice_values(stage, first);
    if (fetches) out_ << "  wait_for_runs();\n";
    for (int round = first; round < end; ++round) {
      run_round(round);
      if (shape_.is_split == 0) slice_values(round + 1, first);
    }
    if (!drained.empty()) out_ << "  meet();\n";
    for (const int output : drained) out_ << "  Operand" << inputs_ + output << "::drain(seat);\n";
    return fetches || !drained.empty();
  }

  std::string slice_value(NodeId id) const {
    const Node& node = node_at(id);
    if (node.op == Op::Length) return "a[SliceWords::kLength]";
    if (is_reduction(node.op))
      return "total_at<Rule" + to_string(id) + ">(a, " + to_string(index_of(id)) +
             ", seat.cell(i))";
    if (node.op != Op::Input && node.op != Op::Take) return expression(node);
    const Node& input = node.op == Op::Take ? node_at(node.operands[0]) : node;
    const std::string operand = template_arguments(static_cast<int>(input.payload));
    if (node.op == Op::Take) {
      return loaded(input.stored, "take" + operand + (is_last_pass_ ? ", true" : ", false") +
                                      ">(seat, i, t" + to_string(node.operands[1]) + ')');
    }
    const std::string arguments = operand + ">(seat";
    return loaded(input.stored, variant_.operands[input.payload].is_by_value != 0
                                    ? "by_value" + arguments + ')'
                                    : "*slice_at" + arguments + ", i)");
  }

  // Those of one stage. The outputs among them are stored unless an earlier pass has done that.
  void slice_values(int stage, int first_round) {
    std::set<NodeId> needed;
    const auto is_computed = [&](NodeId id) {
      return staged_.stages[id] == stage && (shape_.is_split != 0 || !is_reduction(node_at(id).op));
    };
    for (NodeId id = 0; id < std::ssize(kernel_.nodes); ++id) {
      if (node_at(id).varies || staged_.stages[id] != stage) continue;
      needed.insert(id);
      if (!is_computed(id)) continue;
      out_ << "  " << type_of(id) << " s" << id << "[kSlices];\n";
      for (const NodeId operand : node_at(id).used_operands()) {
        if (!node_at(operand).varies && !is_reduction(node_at(id).op)) needed.insert(operand);
      }
    }
    out_ << unroll_ << "  for (int i = 0; i < kSlices; ++i) {\n";
    for (const NodeId id : needed) {
      define(id, is_computed(id) ? slice_value(id) : 's' + to_string(id) + "[i]");
      if (is_computed(id)) out_ << "      s" << id << "[i] = t" << id << ";\n";
    }
    for (int i = 0; stage >= first_round && i < std::ssize(kernel_.outputs); ++i) {
      const NodeId id = kernel_.outputs[i].node;
      if (!staged_.output_varies[i] && staged_.stages[id] == stage)
        out_ << "      store_of_slice" << template_arguments(inputs_ + i) << ">(seat, i, t" << id
             << ");\n";
    }
    out_ << "  }\n";
  }

  // Opens a loop over the thread's elements, in which the targets are defined.
  void begin_elements(const std::vector<NodeId>& targets, const std::vector<NodeId>& given) {
    const std::vector<NodeId> needed = staged_.needs_of(targets, given);
    const std::set<int> inputs = inputs_among(needed);
    for (const int input : inputs) {
      if (is_held(input) && !used_inputs_.insert(input).second)
        out_ << "  in" << input << ".disguise(seat);\n";
    }
    out_ << unroll_ << "  for (int pack = 0; pack < kGroups * kPacks; ++pack) {\n";
    for (const int input : inputs) {
      if (!is_held(input)) out_ << "    in" << input << ".load(seat, pack);\n";
    }
    out_ << unroll_ << "    for (int i = pack * kPack; i < (pack + 1) * kPack; ++i) {\n";
    for (const NodeId id : needed) {
      const Node& node = node_at(id);
      if (!node.varies) {
        define(id, 's' + to_string(id) + "[slice_of(i)]");
      } else if (std::ranges::count(given, id) != 0) {
        define(id, 'e' + to_string(id) + "[i]");
      } else if (node.op == Op::Input) {
        define(id, loaded(node.stored, "in" + to_string(node.payload) + "[i]"));
      } else {
        define(id, node.op == Op::Position ? "seat.position(i)" : expression(node));
      }
    }
  }

  void declare_terms(const std::vector<NodeId>& reductions) {
    for (const NodeId id : reductions)
      out_ << "  " << type_of(terms_of(id)) << " terms" << id << "[kElements];\n";
  }

  void end_elements(const std::vector<NodeId>& reductions, const std::vector<int>& outputs,
                    bool shrinks) {
    for (const NodeId id : reductions)
      out_ << "      terms" << id << "[i] = t" << terms_of(id) << ";\n";
    out_ << "    }\n";
    for (const int output : outputs) {
      if (!staged_.output_accumulates[output])
        out_ << "    Operand" << inputs_ + output << "::store(seat, pack, out" << output << ");\n";
    }
    out_ << "  }\n";
    for (const NodeId id : reductions)
      out_ << "  r" << id << ".leaves.add_own<" << shrinks << ">(seat, terms" << id << ");\n";
  }

  void run_round(int index) {
    const fuse::Round& round = staged_.rounds[index];
    const std::vector<NodeId> kept = shape_.is_split != 0 ? std::vector<NodeId>() : round.kept;
    for (const NodeId id : kept) out_ << "  " << type_of(id) << " e" << id << "[kElements];\n";
    for (const int output : round.outputs) {
      if (!staged_.output_accumulates[output])
        out_ << "  " << type_of(kernel_.outputs[output].node) << " out" << output
             << "[kElements];\n";
    }
    for (const NodeId id : round.reductions) {
      const bool is_order_free = node_at(id).op == Op::Peak || !is_floating(node_at(id).type);
      out_ << "  Reduction<Rule" << id << ", " << is_order_free << ", " << shared_.meeting << ", "
           << shared_.boards[id] << "> r" << id << ";\n";
    }
    declare_terms(round.reductions);
    begin_elements(staged_.targets_of(round), kept_before(index));
    for (const NodeId id : kept) out_ << "      e" << id << "[i] = t" << id << ";\n";
    for (const int output : round.outputs) {
      const bool adds = staged_.output_accumulates[output];
      out_ << (adds && shape_.is_ragged_at >= 0 ? "      if (seat.is_live[slice_of(i) / kSide])"
                                                : "     ")
           << " out" << output << (adds ? "[i] += t" : "[i] = t") << kernel_.outputs[output].node
           << ";\n";
    }
    end_elements(round.reductions, round.outputs, /*shrinks=*/false);
    if (!round.reductions.empty()) reduce(index);
  }

  void reduce(int index) {
    const std::vector<NodeId>& reductions = staged_.rounds[index].reductions;
    std::vector<NodeId> doubtful;
    for (const NodeId id : reductions) {
      out_ << "  r" << id << ".add(seat);\n";
      if (may_overflow_[id]) doubtful.push_back(id);
    }
    if (!doubtful.empty()) add_again(doubtful, kept_before(index + 1));

    if (index == 0) out_ << "  wait_until_open(seat);\n";
    int index_in_round = 0;
    int state_bytes = 0;
    for (const NodeId id : reductions) {
      out_ << "  r" << id << ".post(seat, " << index << ", " << index_in_round++ << ");\n";
      state_bytes += state_bytes_of(staged_, id, may_overflow_[id]);
    }
    if (shape_.is_split != 0) return;
    out_ << "  wait_for_entries(seat, " << index << ", " << state_bytes << ");\n";
    for (const NodeId id : reductions) {
      out_ << "  " << type_of(id) << " s" << id << "[kSlices];\n  r" << id << ".collect(seat, s"
           << id << ");\n";
    }
  }

  // The terms are computed once more, so that the usual path need not keep them.
  void add_again(const std::vector<NodeId>& reductions, const std::vector<NodeId>& given) {
    std::vector<NodeId> targets;
    out_ << "  if (__builtin_expect(false";
    for (const NodeId id : reductions) {
      out_ << " | r" << id << ".must_repeat";
      targets.push_back(terms_of(id));
    }
    out_ << ", 0)) {\n";
    declare_terms(reductions);
    begin_elements(targets, given);
    end_elements(reductions, {}, /*shrinks=*/true);
    for (const NodeId id : reductions) out_ << "  r" << id << ".add_again(seat);\n";
    out_ << "  }\n";
  }

  const fuse::StagedKernel& staged_;
  const SliceVariant& variant_;
  const SliceShape& shape_;
  SharedLayout shared_;
  std::vector<bool> may_overflow_;
  int inputs_;
  int rounds_;
  bool is_unrolled_;
  const char* unroll_;
  std::vector<NodeId> reductions_;
  bool is_last_pass_ = false;
  std::set<int> used_inputs_;  // in this pass so far
};

}  // namespace

std::string generate_source(const fuse::StagedKernel& kernel, const SliceVariant& variant) {
  return SliceGenerator(kernel, variant).run();
}

}  // namespace thops::cuda
