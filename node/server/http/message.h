#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace chord::http {

enum class Code : uint16_t {
  kOk = 200,
  kBadRequest = 400,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kMethodNotAllowed = 405,
  kBodyTooLarge = 413,
  kHeadersTooLarge = 431,
  kInternalError = 500,
  kUnavailable = 503,
};

struct Request {
  std::string method;  // HEAD comes as GET.
  std::string path;
  std::string query;
  std::string host;
  std::string authorization;
  std::string body;
};

struct Response {
  static Response Text(Code code, const std::string& line) { return {code, line + "\n"}; }
  static Response Failure(const absl::Status& status) {
    return Text(absl::IsInvalidArgument(status) ? Code::kBadRequest
                : absl::IsNotFound(status)      ? Code::kNotFound
                                                : Code::kUnavailable,
                std::string(status.message()));
  }

  Code code = Code::kOk;
  std::string body;
  std::string type = "text/plain; charset=utf-8";
  std::vector<std::pair<std::string, std::string>> headers;
};

}  // namespace chord::http
