#include <algorithm>
#include <charconv>
#include <cmath>
#include <numbers>
#include <unordered_map>
#include <utility>

#include "core/fusion/lowering.h"
#include "core/fusion/syntax.h"

namespace thops::fuse {
namespace {

using std::string_view;

// Python's, from the loosest
enum Precedence {
  kOr,
  kAnd,
  kNot,
  kComparison,
  kBitOr,
  kBitXor,
  kBitAnd,
  kShift,
  kSum,
  kProduct,
  kSign,
  kPower
};

struct Operator {
  string_view symbol;
  int precedence;
  string_view function;
};

constexpr Operator kBinary[] = {
    {"or", kOr, "logical_or"},
    {"and", kAnd, "logical_and"},
    {"<", kComparison, "lt"},
    {"<=", kComparison, "le"},
    {">", kComparison, "gt"},
    {">=", kComparison, "ge"},
    {"==", kComparison, "eq"},
    {"!=", kComparison, "ne"},
    {"|", kBitOr, "bitwise_or"},
    {"^", kBitXor, "bitwise_xor"},
    {"&", kBitAnd, "bitwise_and"},
    {"<<", kShift, "bitwise_left_shift"},
    {">>", kShift, "bitwise_right_shift"},
    {"+", kSum, "add"},
    {"-", kSum, "sub"},
    {"*", kProduct, "mul"},
    {"/", kProduct, "/"},
    {"//", kProduct, "floor_divide"},
    {"%", kProduct, "remainder"},
    {"**", kPower, "pow"},
};

constexpr string_view kLongSymbols[] = {"->", "<=", ">=", "==", "!=", "<<", ">>",
                                        "//", "**", "+=", "-=", "*=", "/="};

const Operator* find_binary(string_view symbol) {
  const auto* found = std::ranges::find(kBinary, symbol, &Operator::symbol);
  return found == std::end(kBinary) ? nullptr : found;
}

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

// Short, and ASCII: a message must be valid text whatever the program holds.
std::string printable(string_view text, size_t most) {
  std::string shown(text.substr(0, most));
  for (char& c : shown) c = c == '\t' || c == '\r' ? ' ' : c < ' ' || c > '~' ? '?' : c;
  return text.size() > most ? shown + "..." : shown;
}

std::string quoted(string_view token) {
  return token.empty() ? "the end" : '\'' + printable(token, 40) + '\'';
}

class Parser {
 public:
  explicit Parser(string_view text) : text_(text), token_(token_at(0)) {}

  Syntax program() && {
    do {
      if (token_ == "->" && !syntax_.parameters.empty()) break;
      parameter();
    } while (accept(","));
    expect("->", "',' or '->' after a parameter");
    while (assignment()) expect(";", "an operator, or ';' and then the results");
    do {
      if (syntax_.results.size() == kMaxOperands) fail_limit(kMaxOperands, "results");
      syntax_.results.push_back(expression(kOr));
    } while (accept(",") && !token_.empty());
    accept(";");
    if (!token_.empty())
      fail(token_, "expected an operator, ',' or the end, but found " + quoted(token_));
    syntax_.text = text_;
    return std::move(syntax_);
  }

 private:
  size_t offset_of(string_view token) const { return token.data() - text_.data(); }

  [[noreturn]] void fail(string_view token, const std::string& cause) const {
    throw ProgramError(text_, offset_of(token), cause);
  }

  [[noreturn]] void fail_limit(int limit, const char* what) const {
    fail(token_, "a program may have at most " + std::to_string(limit) + ' ' + what);
  }

  // Empty at the end.
  string_view token_at(size_t start) const {
    for (; (start = text_.find_first_not_of(" \t\r\n", start)) != string_view::npos &&
           text_[start] == '#';)
      start = text_.find('\n', start);
    const string_view rest = text_.substr(std::min(start, text_.size()));
    const auto at = [&](size_t i) { return i < rest.size() ? rest[i] : '\0'; };
    const bool is_number = is_digit(at(0)) || (at(0) == '.' && is_digit(at(1)));
    if (!is_number && !is_letter(at(0)))
      return rest.substr(0, std::ranges::count(kLongSymbols, rest.substr(0, 2)) != 0 ? 2 : 1);
    const auto is_in_number = [&](size_t i) {
      return at(i) == '.' ||
             ((at(i) == '+' || at(i) == '-') && (at(i - 1) == 'e' || at(i - 1) == 'E'));
    };
    size_t size = 1;
    while (is_letter(at(size)) || is_digit(at(size)) || (is_number && is_in_number(size))) ++size;
    return rest.substr(0, size);
  }

  string_view peek() const { return token_at(offset_of(token_) + token_.size()); }
  string_view take() { return std::exchange(token_, peek()); }

  bool accept(string_view symbol) {
    if (token_ != symbol) return false;
    take();
    return true;
  }

  void expect(string_view symbol, const char* wanted) {
    if (!accept(symbol))
      fail(token_, std::string("expected ") + wanted + ", but found " + quoted(token_));
  }

  bool is_at_name() const {
    return !token_.empty() && is_letter(token_[0]) && token_ != "and" && token_ != "or" &&
           token_ != "not";
  }

  int add(Term term, string_view token) {
    term.offset = offset_of(token);
    syntax_.terms.push_back(term);
    return static_cast<int>(syntax_.terms.size()) - 1;
  }

  int call(string_view function, string_view token, std::array<int, 3> arguments) {
    if (++operators_ > kMaxOperators) fail_limit(kMaxOperators, "operators");
    const Function* found = find_function(function);
    if (found->shaping == Shaping::Reduced && ++reductions_ > kMaxReductions)
      fail_limit(kMaxReductions, "reductions");
    return add({.function = found, .arguments = arguments}, token);
  }

  void parameter() {
    if (!is_at_name())
      fail(token_,
           "expected a parameter's name, as in 'a, b -> a + b', but found " + quoted(token_));
    if (names_.contains(token_)) fail(token_, "there is already a parameter " + quoted(token_));
    if (syntax_.parameters.size() == kMaxOperands) fail_limit(kMaxOperands, "parameters");
    names_[token_] = add({.parameter = static_cast<int>(syntax_.parameters.size())}, token_);
    syntax_.parameters.emplace_back(take());
  }

  bool assignment() {
    const string_view symbol = peek();
    const bool updates = symbol == "+=" || symbol == "-=" || symbol == "*=" || symbol == "/=";
    if (!is_at_name() || (symbol != "=" && !updates)) return false;
    const string_view name = take();
    const int before = updates ? variable(name) : 0;
    take();
    const int value = expression(kOr);
    names_[name] =
        updates ? call(find_binary(symbol.substr(0, 1))->function, symbol, {before, value}) : value;
    return true;
  }

  // Only this recurses, so its depth bounds the stack.
  int expression(int loosest) {
    if (++depth_ > kMaxNesting) fail_limit(kMaxNesting, "levels of nesting; name some parts");
    int left = operand(loosest);
    bool has_compared = false;
    for (const Operator* next;
         (next = find_binary(token_)) != nullptr && next->precedence >= loosest;) {
      if (next->precedence == kComparison && std::exchange(has_compared, true))
        fail(token_, "comparisons do not chain: write (a < b) & (b < c), with the parentheses");
      const string_view symbol = take();
      const int right = expression(next->precedence == kPower ? kSign : next->precedence + 1);
      left = call(next->function, symbol, {left, right});
    }
    --depth_;
    return left;
  }

  int operand(int loosest) {
    const string_view token = token_;
    if (loosest <= kNot && accept("not")) return call("logical_not", token, {expression(kNot)});
    if (accept("~")) return call("bitwise_not", token, {expression(kSign)});
    if (accept("+")) return expression(kSign);
    if (accept("-")) return negation(token);
    if (accept("(")) {
      const int inner = expression(kOr);
      expect(")", "an operator or ')'");
      return inner;
    }
    if (is_at_name()) return peek() == "(" ? function_call() : variable(take());
    if (token.empty() || !(is_digit(token[0]) || (token[0] == '.' && token.size() > 1)))
      fail(token, "expected a name, a number or '(', but found " + quoted(token));
    return number(take());
  }

  // A negative literal stays one, so that x ** -1 is known for what it is.
  int negation(string_view minus) {
    if (peek() != "**" && accept("9223372036854775808"))
      return add({.literal_type = DType::Int64, .integer = INT64_MIN}, minus);
    const int inner = expression(kSign);
    Term term = syntax_.terms[inner];
    if (term.literal_type == DType::Bool || term.integer == INT64_MIN)
      return call("neg", minus, {inner});
    term.integer = -term.integer;
    term.real = -term.real;
    return add(term, minus);
  }

  int function_call() {
    const string_view name = take();
    const Function* function = find_function(name);
    if (function == nullptr) fail(name, "there is no function " + quoted(name));
    take();
    std::array<int, 3> arguments = {};
    int count = 0;
    for (bool has_more = token_ != ")"; has_more; has_more = accept(",")) {
      const int argument = expression(kOr);
      if (++count <= function->arity) arguments[count - 1] = argument;
    }
    expect(")", "an operator, ',' or ')'");
    if (function->takes_correction && count == 1)
      arguments[count++] = add({.literal_type = DType::Int64, .integer = 1}, name);
    if (count != function->arity) {
      fail(name, quoted(name) + " takes " + std::to_string(function->arity) +
                     (function->arity == 1 ? " argument" : " arguments") + ", but got " +
                     std::to_string(count));
    }
    return call(name, name, arguments);
  }

  int variable(string_view name) {
    if (const auto found = names_.find(name); found != names_.end()) return found->second;
    if (name == "True" || name == "true") return add({.integer = 1}, name);
    if (name == "False" || name == "false") return add({}, name);
    if (name != "inf" && name != "nan" && name != "pi")
      fail(name, quoted(name) + " is not defined");
    const double value = name == "pi" ? std::numbers::pi : name == "inf" ? HUGE_VAL : std::nan("");
    return add({.literal_type = DType::Float64, .real = value}, name);
  }

  int number(string_view token) {
    const bool is_integer = std::ranges::all_of(token, is_digit);
    Term term{.literal_type = is_integer ? DType::Int64 : DType::Float64};
    const char* end = token.data() + token.size();
    const auto [stop, error] = is_integer ? std::from_chars(token.data(), end, term.integer)
                                          : std::from_chars(token.data(), end, term.real);
    if (stop != end) fail(token, quoted(token) + " is not a number");
    if (error != std::errc())
      fail(token,
           quoted(token) + " is outside the range of " + std::string(name_of(term.literal_type)));
    return add(term, token);
  }

  string_view text_;
  string_view token_;
  Syntax syntax_;
  std::unordered_map<string_view, int> names_;
  int operators_ = 0;
  int reductions_ = 0;
  int depth_ = 0;
};

std::string describe(string_view text, size_t offset, const std::string& cause) {
  constexpr size_t kContext = 40;
  const string_view before = text.substr(0, offset);
  const size_t column = offset - (before.rfind('\n') + 1);
  const size_t lead = std::min(column, kContext);
  const string_view line = text.substr(offset - lead, text.find('\n', offset) - (offset - lead));
  return "line " + std::to_string(std::ranges::count(before, '\n') + 1) + ", column " +
         std::to_string(column + 1) + ": " + cause + "\n    " + printable(line, 2 * kContext) +
         "\n    " + std::string(lead, ' ') + '^';
}

}  // namespace

ProgramError::ProgramError(string_view text, size_t offset, const std::string& cause)
    : std::runtime_error(describe(text, offset, cause)) {}

Syntax parse(string_view text) {
  if (text.size() > kMaxProgramBytes) {
    throw ProgramError(text, kMaxProgramBytes,
                       "a program may have at most " + std::to_string(kMaxProgramBytes) + " bytes");
  }
  return Parser(text).program();
}

std::string on_one_line(string_view text) {
  std::string line;
  bool is_comment = false;
  for (const char c : text) {
    is_comment = c == '#' || (is_comment && c != '\n');
    if (!is_comment) line += c == '\n' || c == '\r' ? ' ' : c;
  }
  return line;
}

}  // namespace thops::fuse
