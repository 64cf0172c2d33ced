#include "runtime/random_kernel.h"

#include <bit>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"

namespace pallas_sim {
namespace {

using absl::StrCat;
using absl::Substitute;
using Text = std::string;

constexpr const char* kSemaphore = "memref<!tpu.dma_semaphore, #tpu.memory_space<semaphore_mem>>";

bool IsFloatType(const Text& element) { return element[0] != 'i'; }

class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {
    // Only large blocks are shared between threads or queued.
    rows_ = OneIn(40) ? 128 : Pick({2, 8, 8, 16});
    columns_ = rows_ == 128 ? 256 : Pick({40, 128, 128, 256});
    steps_ = Pick({1, 2, 3});
    is_careless_ = OneIn(3);
  }

  TextKernel Kernel() {
    Statements(Pick({6, 12, 24}), 0);
    Store(Get("f32"), "%out", Index(0));
    Copy("%ints", "vmem", "%far_out", "any");
    const int64_t ragged = is_careless_ && OneIn(3) ? 1 : 0;
    const Shape whole = {steps_ * rows_ - ragged, columns_};
    const Shape twice = {2 * rows_, columns_};
    return {
        .ir = Module(),
        .operands = {Filled(ElementType::kF32, whole, [&] { return AnyFloat(); }),
                     Filled(ElementType::kBF16, whole,
                            [&] {
                              return std::bit_cast<uint32_t>(static_cast<float>(Below(9) - 4)) >>
                                     16;
                            }),
                     Filled(ElementType::kI32, twice, [&] { return random_(); })},
        .results = {Filled(ElementType::kF32, whole, [] { return 0; }),
                    Filled(ElementType::kI32, twice, [] { return 0; })}};
  }

 private:
  // A vector of the kernel's one shape.
  struct Value {
    Text name;
    Text element;
    // The value may hold a NaN whose bits depend on the order of an instruction's operands.
    bool has_loose_nan = false;
  };

  int64_t Below(int64_t end) { return static_cast<int64_t>(random_() % end); }
  bool OneIn(int64_t count) { return Below(count) == 0; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }

  uint32_t AnyFloat() {
    if (OneIn(50)) return Pick({0U, 0x8000'0000U, 0x7F80'0000U, 0xFF80'0000U, 0x7FC0'0000U, 1U});
    if (OneIn(10)) return static_cast<uint32_t>(random_());
    return std::bit_cast<uint32_t>(static_cast<float>(Below(4001) - 2000) / Pick({2.0F, 77.0F}));
  }

  template <typename Draw>
  static TextKernel::Array Filled(ElementType type, const Shape& shape, Draw draw) {
    TextKernel::Array array = {type, shape};
    for (int64_t i = ElementCount(shape); i > 0; --i) {
      const auto bits = static_cast<uint32_t>(draw());
      array.bytes.append(reinterpret_cast<const char*>(&bits), BitsOf(type) / 8);
    }
    return array;
  }

  static Text Vector(int64_t rows, int64_t columns, const Text& element) {
    return Substitute("vector<$0x$1x$2>", rows, columns, element);
  }
  Text Vector(const Text& element) const { return Vector(rows_, columns_, element); }
  Text Ref(int64_t rows, const Text& element, const Text& space) const {
    return Substitute("memref<$0x$1x$2, #tpu.memory_space<$3>>", rows, columns_, element, space);
  }

  Text NewName() { return StrCat("%v", names_++); }

  // Appends an op on a line of its own, and returns the name of its result.
  Text Op(const Text& op, const std::vector<Text>& operands, const Text& type,
          const Text& attributes = "") {
    Text name = NewName();
    absl::SubstituteAndAppend(&body_, "$0\"$1\"($2) {$3} : () -> $4 loc(\"k.py\":$5:1)\n",
                              type == "()" ? "" : name + " = ", op, absl::StrJoin(operands, ", "),
                              attributes, type, names_);
    return name;
  }

  Text Index(int64_t value) {
    return Op("arith.constant", {}, "i32", StrCat("value = ", value, " : i32"));
  }
  Text Splat(const Text& number, const Text& type) {
    return Op("arith.constant", {}, type, Substitute("value = dense<$0> : $1", number, type));
  }

  // The first row of a block in an array of twice the block's height.
  Text Row() {
    if (OneIn(3))
      return Op("arith.muli", {Op("arith.andi", {counter_, Index(1)}, "i32"), Index(rows_)}, "i32");
    if (is_careless_ && OneIn(60)) return Index(rows_ + 8);
    return Index(OneIn(4) ? Below(rows_ / 2) * 2 : rows_ * Below(2));
  }

  Value Load(const Text& ref, const Text& element, const Text& row) {
    return {Op("vector.load", {ref, row, Index(0)}, Vector(element)), element};
  }

  void Store(const Value& value, const Text& ref, const Text& row) {
    std::vector<Text> operands = {WithFixedNans(value).name, ref, row, Index(0)};
    if (OneIn(8)) operands.push_back(Mask());
    Op("tpu.vector_store", operands, "()", value.element == "i32" && OneIn(8) ? "add = true" : "");
  }

  Value WithFixedNans(const Value& value) {
    if (!value.has_loose_nan) return value;
    const Text is_nan = Op("arith.cmpf", {value.name, value.name}, Vector("i1"), "predicate = 14");
    const Text nan = Splat(value.element == "f32" ? "0x7FC00000" : "0x7FC0", Vector(value.element));
    return {Op("arith.select", {is_nan, nan, value.name}, Vector(value.element)), value.element};
  }

  Value Converted(const Value& value, const Text& to) {
    const Text& from = value.element;
    if (from == to) return value;
    if (from != "f32" && from != "i32" && to != "f32" && to != "i32")
      return Converted(Converted(value, IsFloatType(from) ? "f32" : "i32"), to);
    const char* op = nullptr;
    if (IsFloatType(from) != IsFloatType(to)) {
      op = IsFloatType(to) ? Pick({"arith.sitofp", "arith.uitofp"})
                           : Pick({"arith.fptosi", "arith.fptoui"});
    } else if (IsFloatType(to)) {
      op = to == "f32" ? "arith.extf" : "arith.truncf";
    } else {
      op = to == "i32" ? Pick({"arith.extsi", "arith.extui"}) : "arith.trunci";
    }
    return {Op(op, {value.name}, Vector(to)), to, value.has_loose_nan && IsFloatType(to)};
  }

  // Mostly takes the latest value, so that chains form.
  Value Get(const Text& element) {
    if (values_.empty() || OneIn(6)) values_.push_back(Source());
    return Converted(OneIn(2) ? values_.back() : values_[Below(std::ssize(values_))], element);
  }

  Text AnyType() {
    return Pick({"f32", "f32", "f32", "i32", "i32", "bf16", "bf16", "f16", "i16", "i8"});
  }

  Value Source() {
    switch (Below(9)) {
      case 0:
        return Load("%small", "bf16", Index(0));
      case 1:
        return Load("%ints", "i32", Row());
      case 2:
        return Load("%floats", "f32", Row());
      case 3:
        return Load("%halves", "bf16", Row());
      case 4:
        return Load(Op("tpu.memref_bitcast", {"%halves"}, Ref(rows_, "i32", "vmem")), "i32",
                    Index(0));
      case 5:
        return {
            Op("tpu.iota", {}, Vector("i32"), StrCat("dimensions = array<i32: ", Below(2), ">")),
            "i32"};
      case 6:
        return {Op("vector.broadcast", {counter_}, Vector("i32")), "i32"};
      default:
        return Load("%in", "f32", Index(0));
    }
  }

  // Whole numbers of at most 4, whose sums are exact in any order.
  Text Small(const Text& element) {
    if (element == "bf16" && OneIn(2)) return Load("%small", "bf16", Index(0)).name;
    const Text bits = Op("arith.andi", {Get("i32").name, Splat("7", Vector("i32"))}, Vector("i32"));
    Text small = Op("arith.subi", {bits, Splat("4", Vector("i32"))}, Vector("i32"));
    if (element == "i32") return small;
    return Op(IsFloatType(element) ? "arith.sitofp" : "arith.trunci", {small}, Vector(element));
  }

  Text Mask() {
    const Text element = AnyType();
    const bool floats = IsFloatType(element);
    const Text predicate = StrCat("predicate = ", Below(floats ? 16 : 10));
    return Op(floats ? "arith.cmpf" : "arith.cmpi", {Get(element).name, Get(element).name},
              Vector("i1"), predicate);
  }

  Value Elementwise() {
    const Text element = AnyType();
    const bool floats = IsFloatType(element);
    std::vector<Text> operands = {Get(element).name};
    const char* op = nullptr;
    if (OneIn(4)) {
      op = floats ? Pick({"arith.negf", "math.absf", "math.ceil", "math.floor", "math.round",
                          "math.roundeven", "math.sqrt", "math.rsqrt", "tpu.reciprocal"})
                  : Pick({"math.absi", "math.ctlz", "math.ctpop"});
    } else {
      operands.push_back(OneIn(4) ? Splat(floats ? "1.5" : "3", Vector(element))
                                  : Get(element).name);
      op = floats ? Pick({"arith.addf", "arith.subf", "arith.mulf", "arith.divf", "arith.maximumf",
                          "arith.minnumf", "arith.select"})
                  : Pick({"arith.addi", "arith.subi", "arith.muli", "arith.divsi", "arith.remsi",
                          "arith.divui", "arith.maxsi", "arith.minui", "arith.andi", "arith.ori",
                          "arith.xori", "arith.shli", "arith.shrsi", "arith.select"});
      if (op == Text("arith.select")) operands.insert(operands.begin(), Mask());
    }
    return {Op(op, operands, Vector(element)), element, floats};
  }

  Value Reduction() {
    const Text element = Pick({"f32", "f32", "i32"});
    const bool floats = IsFloatType(element);
    const Text kind =
        floats ? Pick({"add", "maximumf", "minimumf"}) : Pick({"add", "maxsi", "xor"});
    const Text input = floats && kind == "add" ? Small(element) : Get(element).name;
    const int64_t dimension = Below(2);
    const Text line = Substitute("vector<$0x$1>", dimension == 0 ? columns_ : rows_, element);
    const Text reduced =
        Op("vector.multi_reduction", {input, Splat(floats ? "1.0" : "1", line)}, line,
           Substitute("kind = #vector.kind<$0>, reduction_dims = array<i64: $1>", kind, dimension));
    const Text kept = Op("vector.shape_cast", {reduced},
                         dimension == 0 ? Vector(1, columns_, element) : Vector(rows_, 1, element));
    return {Op("vector.broadcast", {kept}, Vector(element)), element, floats};
  }

  // (a * transpose(b)) * c, as in attention.
  Value Matmul() {
    const Text element = Pick({"f32", "bf16", "bf16", "f16", "i8"});
    const bool floats = IsFloatType(element);
    const Text sum = floats ? "f32" : "i32";
    const Text zero = floats ? "0.0" : "0";
    const Text square = Vector(rows_, rows_, sum);
    Text scores = Op("tpu.matmul", {Small(element), Small(element), Splat(zero, square)}, square,
                     "transpose_rhs = true");
    if (element == "bf16") scores = Op("arith.truncf", {scores}, Vector(rows_, rows_, element));
    const Text transposes = OneIn(4) ? "transpose_lhs = true" : "";
    return {
        Op("tpu.matmul", {scores, Small(element), OneIn(2) ? Small(sum) : Splat(zero, Vector(sum))},
           Vector(sum), transposes),
        sum};
  }

  Value Rearranged() {
    Value value = Get(AnyType());
    const Text& element = value.element;
    const Text type = Vector(element);
    if (OneIn(3)) {
      const Text turned = Op("tpu.transpose", {value.name}, Vector(columns_, rows_, element),
                             "permutation = array<i64: 1, 0>");
      value.name = Op("tpu.reshape", {turned}, type);
    } else if (OneIn(2)) {
      value.name =
          Op("tpu.dynamic_rotate", {value.name, counter_}, type, StrCat("dimension = ", Below(2)));
    } else {
      const Text half =
          Op("vector.extract_strided_slice", {value.name}, Vector(rows_, columns_ / 2, element),
             Substitute("offsets = [0, $0], sizes = [$1, $2], strides = [1, 1]",
                        Below(columns_ / 2), rows_, columns_ / 2));
      value.name = Op("tpu.concatenate", {half, half}, type, "dimension = 1");
    }
    return value;
  }

  Value Reinterpreted() {
    if (OneIn(3))
      return Converted(Converted(WithFixedNans(Get("f32")), Pick({"f8E4M3FN", "f8E5M2", "i4"})),
                       "f32");
    const Text to = Pick({"f32", "i32"});
    return {Op("tpu.bitcast", {WithFixedNans(Get(to == "f32" ? "i32" : "f32")).name}, Vector(to)),
            to};
  }

  // Copies a block of i32, or with `is_whole` an array. A careless kernel goes on before it waits.
  void Copy(const Text& from, const Text& from_space, const Text& to, const Text& to_space,
            bool is_whole = true) {
    const auto part = [&](const Text& ref, const Text& space) {
      if (is_whole) return ref;
      return Op("tpu.memref_slice", {ref, Row(), Index(0)}, Ref(rows_, "i32", space),
                "operandSegmentSizes = array<i32: 1, 2, 0>");
    };
    const std::vector<Text> operands = {part(from, from_space), part(to, to_space), "%semaphore"};
    const Text groups = "operandSegmentSizes = array<i32: 1, 0, 1, 1, 0, 0, 0>";
    Op("tpu.enqueue_dma", operands, "()", groups);
    if (is_careless_ && OneIn(6)) {
      OneIn(2) ? Store(Get("i32"), "%ints", Row()) : values_.push_back(Load("%ints", "i32", Row()));
    }
    Op("tpu.wait_dma", operands, "()", groups + ", wait_target = true");
  }

  Value Loop(int depth) {
    const Value initial = Get(AnyType());
    const Text type = Vector(initial.element);
    const Text bounds = absl::StrJoin({Index(0), Index(Below(4)), Index(1)}, ", ");
    Value result = {NewName(), initial.element, IsFloatType(initial.element)};
    const std::vector<Value> outer_values = values_;
    const Text outer_counter = std::exchange(counter_, NewName());
    values_.push_back({NewName(), result.element, result.has_loose_nan});
    absl::SubstituteAndAppend(&body_, "$0 = \"scf.for\"($1, $2) ({ ^bb0($3: i32, $4: $5):\n",
                              result.name, bounds, initial.name, counter_, values_.back().name,
                              type);
    Statements(3, depth + 1);
    Op("scf.yield", {Get(result.element).name}, "()");
    absl::StrAppend(&body_, "}) : () -> ", type, "\n");
    values_ = outer_values;
    counter_ = outer_counter;
    return result;
  }

  void Branch(int depth) {
    const Text number = OneIn(4) ? Op("vector.extract", {Get("i32").name}, "i32",
                                      "static_position = array<i64: 1, 7>")
                                 : counter_;
    const Text condition =
        Op("arith.cmpi", {number, Index(1)}, "i1", StrCat("predicate = ", Below(6)));
    const std::vector<Value> outer_values = values_;
    absl::StrAppend(&body_, "\"scf.if\"(", condition, ") ({\n");
    Statements(3, depth + 1);
    StoreInScratch();
    Op("scf.yield", {}, "()");
    body_ += "}, {}) : () -> ()\n";
    values_ = outer_values;
  }

  // Half of the stores update a block in place, which fusion does without a copy.
  void StoreInScratch() {
    const auto [ref, element] =
        Pick<std::pair<Text, Text>>({{"%floats", "f32"}, {"%ints", "i32"}, {"%halves", "bf16"}});
    const Text row = Row();
    Value value = Get(element);
    if (OneIn(2)) {
      const Value old = Load(ref, element, row);
      if (OneIn(2)) values_.push_back(old);
      const bool floats = IsFloatType(element);
      value = {Op(floats ? "arith.addf" : "arith.xori", {old.name, value.name}, Vector(element)),
               element, floats};
    }
    Store(value, ref, row);
  }

  void Statements(int count, int depth) {
    if (depth == 0) FillScratch();
    while (count-- > 0) {
      switch (Below(depth < 2 ? 16 : 14)) {
        case 0:
          values_.push_back(Reduction());
          break;
        case 1:
          values_.push_back(Matmul());
          break;
        case 2:
          values_.push_back(Rearranged());
          break;
        case 3:
          values_.push_back(Reinterpreted());
          break;
        case 4:
          Copy("%far_in", "any", "%ints", "vmem", OneIn(3));
          break;
        case 5:
          Copy("%ints", "vmem", "%far_out", "any", false);
          break;
        case 6:
        case 7:
          StoreInScratch();
          break;
        case 14:
          values_.push_back(Loop(depth));
          break;
        case 15:
          Branch(depth);
          break;
        default:
          values_.push_back(Elementwise());
      }
    }
    // An op that nothing uses would be dropped, so the outermost values all reach the result.
    if (depth > 0) return;
    Text all = Load("%ints", "i32", Index(0)).name;
    for (const Value& value : std::vector(values_)) {
      if (OneIn(2)) continue;
      const Text bits =
          IsFloatType(value.element)
              ? Op("tpu.bitcast", {WithFixedNans(Converted(value, "f32")).name}, Vector("i32"))
              : Converted(value, "i32").name;
      all = Op("arith.addi", {all, bits}, Vector("i32"));
    }
    Store({all, "i32"}, "%ints", Index(0));
  }

  // A careless kernel leaves parts of its scratch undefined.
  void FillScratch() {
    if (!is_careless_ || OneIn(2)) Copy("%far_in", "any", "%ints", "vmem");
    for (const int64_t row : {int64_t{0}, rows_}) {
      if (is_careless_ && OneIn(3)) continue;
      Op("vector.store", {Load("%in", "f32", Index(0)).name, "%floats", Index(row), Index(0)},
         "()");
      Op("vector.store", {Load("%small", "bf16", Index(0)).name, "%halves", Index(row), Index(0)},
         "()");
    }
  }

  Text Module() {
    const Text arguments = absl::StrJoin(
        {"%in: " + Ref(rows_, "f32", "vmem"), "%small: " + Ref(rows_, "bf16", "vmem"),
         "%far_in: " + Ref(2 * rows_, "i32", "any"), "%out: " + Ref(rows_, "f32", "vmem"),
         "%far_out: " + Ref(2 * rows_, "i32", "any"), "%floats: " + Ref(2 * rows_, "f32", "vmem"),
         "%ints: " + Ref(2 * rows_, "i32", "vmem"), "%halves: " + Ref(2 * rows_, "bf16", "vmem"),
         StrCat("%semaphore: ", kSemaphore)},
        ", ");
    // On a chip with two cores, the steps of a parallel grid race for %far_out.
    return Substitute(R"("builtin.module"() ({
"func.func"() <{sym_name = "main"}> ({ ^bb0(%step: i32, $0):
$1"func.return"() : () -> ()
}) {dimension_semantics = [#tpu.dimension_semantics<$2>], iteration_bounds = array<i64: $3>,
    scratch_operands = 4, window_params = [$4, $4, {}, $4, {}]} : () -> ()
"func.func"() <{sym_name = "blocks"}> ({ ^bb0(%step: i32):
%zero = "arith.constant"() {value = 0 : i32} : () -> i32
"func.return"(%step, %zero) : () -> ()
}) : () -> () }) : () -> ())",
                      arguments, body_, is_careless_ && OneIn(2) ? "parallel" : "arbitrary", steps_,
                      "{transform_indices = @blocks}");
  }

  std::mt19937_64 random_;
  int64_t rows_;
  int64_t columns_;
  int64_t steps_;
  bool is_careless_;
  Text body_;
  int names_ = 0;
  std::vector<Value> values_;
  // The innermost loop's induction variable, or else the grid's index.
  Text counter_ = "%step";
};

std::vector<HostArray> HostArraysOf(std::vector<TextKernel::Array>& arrays) {
  std::vector<HostArray> host;
  host.reserve(arrays.size());
  for (TextKernel::Array& array : arrays)
    host.push_back({array.bytes.data(), array.type, array.shape});
  return host;
}

}  // namespace

TextKernel::Outcome TextKernel::Run(SessionOptions options) const {
  options.sources = SourceFiles(std::make_shared<const SourceFiles::Texts>());
  const std::unique_ptr<Session> session = Session::Create(std::move(options)).value();
  std::vector<Array> inputs = operands;
  std::vector<Array> outputs = results;
  const int64_t call = session->Register(
      {.name = "kernel", .ir = ir, .result_count = static_cast<int>(results.size())});
  // A launch on one device has ended when Launch returns.
  session->Launch(call, 0, HostArraysOf(inputs), HostArraysOf(outputs), [](const absl::Status&) {});
  session->Finish().IgnoreError();
  Outcome outcome = {.coverage = session->TakeCoverage()};
  for (const Array& output : outputs) outcome.results.push_back(output.bytes);
  session->Inspect([&](FindingLog& log, const Recorder& recorder) {
    outcome.findings_json = log.ToJson();
    outcome.kernels_json = recorder.KernelsJson();
  });
  return outcome;
}

TextKernel RandomKernel(uint64_t seed) { return Generator(seed).Kernel(); }

}  // namespace pallas_sim
