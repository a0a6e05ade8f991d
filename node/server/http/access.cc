#include "node/server/http/access.h"

#include <arpa/inet.h>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "node/rpc/address.h"

namespace chord::http {
namespace {

std::optional<std::string> PasswordIn(const std::string& authorization) {
  auto [scheme, token] =
      std::pair<std::string, std::string>(absl::StrSplit(authorization, absl::MaxSplits(' ', 1)));
  absl::StripLeadingAsciiWhitespace(&token);
  if (absl::EqualsIgnoreCase(scheme, "Bearer")) return token;
  std::string pair;
  if (!absl::EqualsIgnoreCase(scheme, "Basic") || !absl::Base64Unescape(token, &pair))
    return std::nullopt;
  const size_t colon = pair.find(':');
  if (colon == std::string::npos) return std::nullopt;
  return pair.substr(colon + 1);
}

// Any web site can point its own name at loopback, and its pages could then read this port. It
// can't do that with a numeric address, or with localhost. Browsers always send the header.
bool IsOwnName(const std::string& header, const std::string& own) {
  absl::StatusOr<Address> address = Address::Parse(header);
  if (!address.ok()) address = Address::Parse(header + ":80");
  if (!address.ok()) return header.empty();
  const std::string& host = address->host;
  in6_addr numeric{};
  return inet_pton(AF_INET, host.c_str(), &numeric) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &numeric) == 1 ||
         absl::EqualsIgnoreCase(host, "localhost") || absl::EqualsIgnoreCase(host, own);
}

}  // namespace

std::optional<Response> Access::Refusal(const Request& request) const {
  if (accepts_password) {
    const std::optional<std::string> password = PasswordIn(request.authorization);
    if (password && accepts_password(*password)) return std::nullopt;
    Response refusal = Response::Text(
        Code::kUnauthorized,
        "give the password, by Basic authentication with any user name, or as a Bearer token");
    refusal.headers.emplace_back("WWW-Authenticate", R"(Basic realm="ChordKV", charset="UTF-8")");
    return refusal;
  }
  if (!loopback_host || IsOwnName(request.host, *loopback_host)) return std::nullopt;
  return Response::Text(Code::kForbidden,
                        "the Host header names another site; this port has no password, so reach "
                        "it as localhost or by its numeric address");
}

}  // namespace chord::http
