// `chord certs`: a folder with a CA in ca/, and beside it a TLS directory for each holder.
#include <fcntl.h>
#include <sys/stat.h>

#include <iostream>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "fmt/core.h"
#include "node/rpc/json.h"
#include "node/security/credentials.h"
#include "node/storage/file.h"
#include "tools/cli/authority.h"
#include "tools/cli/commands.h"

namespace chord {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kAuthorityFolder = "ca";
constexpr std::string_view kAuthorityKeyFile = "ca.key";
// Keeps a node's certificate well within what a handshake may carry.
constexpr size_t kMostHostBytes = 20000;

using Files = std::vector<std::pair<std::string_view, std::string>>;

std::string RoleName(Role role) { return UnitOf(role).substr(UnitOf(role).find('-') + 1); }

absl::Status CheckName(const std::string& name) {
  constexpr size_t kLongest = 64;
  const auto fits = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  if (!name.empty() && name.size() <= kLongest && absl::ascii_isalnum(name[0]) &&
      std::ranges::all_of(name, fits) && name != kAuthorityFolder) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "a name has up to 64 letters, digits, '-', '_' and '.', starts with a letter or digit, and "
      "is not 'ca'");
}

template <typename Parse>
auto Read(const fs::path& path, Parse parse) -> decltype(parse("", "")) {
  const absl::StatusOr<std::string> text = ReadSmallFile(path);
  if (!text.ok()) return text.status();
  return parse(*text, path);
}

fs::path DraftOf(const fs::path& path) {
  return path.parent_path() / ("." + path.filename().string() + ".new");
}

absl::Status WriteFile(const fs::path& path, const std::string& text) {
  fs::remove(DraftOf(path));
  absl::StatusOr<File> file = File::Open(DraftOf(path), O_WRONLY | O_CREAT | O_EXCL);
  if (!file.ok()) return file.status();
  if (path.extension() == ".crt") {
    fs::permissions(DraftOf(path), fs::perms::group_read | fs::perms::others_read,
                    fs::perm_options::add);
  }
  CHORD_RETURN_IF_ERROR(file->WriteAt(0, text));
  return file->SyncAs(path);
}

// The folder appears whole or not at all, and never in place of one that holds anything.
absl::Status WriteFolder(const fs::path& folder, const Files& files) {
  fs::create_directory(DraftOf(folder));
  for (const auto& [name, text] : files)
    CHORD_RETURN_IF_ERROR(WriteFile(DraftOf(folder) / name, text));
  fs::rename(DraftOf(folder), folder);
  return File::SyncDirectory(folder.parent_path());
}

bool IsVacant(const fs::path& folder) {
  return !fs::exists(folder) || (fs::is_directory(folder) && fs::is_empty(folder));
}

class Issuer {
 public:
  Issuer(const GlobalFlags& global, const CertsFlags& flags) : json_(global.json), flags_(flags) {}

  absl::Status Run() {
    absl::StatusOr<std::vector<Holder>> holders = Requested();
    if (!holders.ok()) return holders.status();
    const bool founding = IsVacant(flags_.dir / kAuthorityFolder);
    if (founding && (flags_.hosts.empty() || !Existing().empty())) {
      return absl::InvalidArgumentError(fmt::format(
          "there is no CA in {}; bring it back, or start with `chord certs NEW_DIR --hosts A,B`",
          (flags_.dir / kAuthorityFolder).string()));
    }
    fs::create_directories(flags_.dir);
    absl::StatusOr<File> lock = File::Open(flags_.dir, O_RDONLY | O_DIRECTORY);
    if (!lock.ok()) return lock.status();
    if (!lock->TryLock())
      return absl::UnavailableError("another `chord certs` is at work in " + flags_.dir.string());
    CHORD_RETURN_IF_ERROR(founding ? CreateAuthority() : LoadAuthority());

    const auto is_client = [](const Holder& holder) { return holder.name == "client"; };
    if (founding && std::ranges::none_of(*holders, is_client))
      holders->push_back({.name = "client", .role = Role::kAdmin});
    absl::Status status;
    for (const Holder& holder : *holders) {
      status.Update(IsVacant(flags_.dir / holder.name) ? Create(holder)
                                                       : Renew(holder.name, holder));
    }
    for (const std::string& name : flags_.renew ? Existing() : std::set<std::string>())
      status.Update(Renew(name, std::nullopt));
    if (json_) std::cout << Json{{"certificates", issued_}} << '\n';
    return status;
  }

 private:
  absl::StatusOr<std::vector<Holder>> Requested() const {
    std::vector<Holder> holders;
    if (!flags_.hosts.empty()) holders.push_back({.name = flags_.name, .role = Role::kNode});
    for (const std::string& given : flags_.hosts) {
      const absl::StatusOr<std::string> host = CanonicalHost(given);
      if (!host.ok()) return host.status();
      holders[0].hosts.push_back(*host);
    }
    if (!holders.empty()) CHORD_RETURN_IF_ERROR(TidyHosts(holders[0]));
    for (const std::string& name : flags_.admins) holders.push_back({name, Role::kAdmin});
    for (const std::string& name : flags_.apps) holders.push_back({name, Role::kApplication});
    for (const Holder& holder : holders) CHORD_RETURN_IF_ERROR(CheckName(holder.name));
    if (!holders.empty() || flags_.renew) return holders;
    return absl::InvalidArgumentError("say what to issue: --hosts, --admin, --app or --renew");
  }

  static absl::Status TidyHosts(Holder& holder) {
    std::set<std::string> seen;
    std::erase_if(holder.hosts, [&](const std::string& host) { return !seen.insert(host).second; });
    if (absl::StrJoin(holder.hosts, ",").size() <= kMostHostBytes) return absl::OkStatus();
    return absl::InvalidArgumentError(
        "that is too many hosts for one certificate; use a wildcard, or several with --name");
  }

  std::set<std::string> Existing() const {
    std::set<std::string> names;
    if (!fs::exists(flags_.dir)) return names;
    for (const fs::directory_entry& entry : fs::directory_iterator(flags_.dir)) {
      const fs::path& folder = entry.path();
      std::error_code unreadable;
      if (CheckName(folder.filename()).ok() && fs::exists(folder / kCertificateFile, unreadable))
        names.insert(folder.filename());
    }
    return names;
  }

  absl::Status CreateAuthority() {
    authority_ = Authority::Create();
    trust_ = ToPem({&authority_.certificate, 1});
    const fs::path folder = flags_.dir / kAuthorityFolder;
    CHORD_RETURN_IF_ERROR(
        WriteFolder(folder, {{kTrustFile, trust_}, {kAuthorityKeyFile, ToPem(*authority_.key)}}));
    Report(folder, "ca", *authority_.certificate, "the CA, which issues the others; keep it safe");
    return absl::OkStatus();
  }

  // Its ca.crt may be a bundle, which new folders then get whole.
  absl::Status LoadAuthority() {
    const fs::path folder = flags_.dir / kAuthorityFolder;
    auto bundle = Read(folder / kTrustFile, ParseCertificates);
    if (!bundle.ok()) return bundle.status();
    auto key = Read(folder / kAuthorityKeyFile, ParseKey);
    if (!key.ok()) return key.status();
    trust_ = ToPem(*bundle);
    const auto own = std::ranges::find_if(*bundle, [&](const Owned<X509>& certificate) {
      return X509_check_private_key(certificate.get(), key->get()) == 1 &&
             ExpiryOf(*certificate) > absl::Now();
    });
    if (own == bundle->end()) {
      return absl::InvalidArgumentError(fmt::format(
          "the CA in {} has expired, or its key doesn't match its certificate", folder.string()));
    }
    authority_ = {std::move(*own), *std::move(key)};
    return absl::OkStatus();
  }

  absl::Status Create(const Holder& holder) {
    const Owned<EVP_PKEY> key = NewKey();
    const auto made = authority_.Issue(holder, *key, flags_.days);
    if (!made.ok()) return made.status();
    CHORD_RETURN_IF_ERROR(WriteFolder(
        flags_.dir / holder.name,
        {{kTrustFile, trust_}, {kCertificateFile, ToPem({&*made, 1})}, {kKeyFile, ToPem(*key)}}));
    Report(holder, **made);
    return absl::OkStatus();
  }

  // The key and the hosts stay, so one file changes, and whatever worked with it still does.
  absl::Status Renew(const std::string& name, const std::optional<Holder>& wanted) {
    const fs::path folder = flags_.dir / name;
    const auto chain = Read(folder / kCertificateFile, ParseCertificates);
    if (!chain.ok()) return chain.status();
    const auto key = Read(folder / kKeyFile, ParseKey);
    if (!key.ok()) return key.status();
    X509& old = *chain->front();
    Holder holder{name, RoleOf(old), HostsOf(old)};
    const auto refusal = [&](const std::string& fault) {
      return absl::InvalidArgumentError(
          fmt::format("{} {}, so it stays as it is; move it away, or choose another name",
                      folder.string(), fault));
    };
    if (X509_verify(&old, authority_.key.get()) != 1) return refusal("is from another CA");
    if (wanted && wanted->role != holder.role)
      return refusal("has the role " + RoleName(holder.role));
    if (wanted) std::ranges::copy(wanted->hosts, std::back_inserter(holder.hosts));
    CHORD_RETURN_IF_ERROR(TidyHosts(holder));
    const auto made = authority_.Issue(holder, **key, flags_.days);
    if (!made.ok()) return made.status();
    CHORD_RETURN_IF_ERROR(WriteFile(folder / kCertificateFile, ToPem({&*made, 1})));
    Report(holder, **made);
    return absl::OkStatus();
  }

  void Report(const Holder& holder, const X509& certificate) {
    Report(flags_.dir / holder.name, RoleName(holder.role), certificate,
           holder.role == Role::kNode    ? "for nodes at " + ListHosts(certificate)
           : holder.role == Role::kAdmin ? "for clients, with admin actions"
                                         : "for applications, without admin actions");
  }

  void Report(const fs::path& folder, const std::string& role, const X509& certificate,
              const std::string& purpose) {
    const absl::Time expiry = ExpiryOf(certificate);
    issued_.push_back({{"name", folder.filename().string()},
                       {"role", role},
                       {"hosts", HostsOf(certificate)},
                       {"expires_at_ms", absl::ToUnixMillis(expiry)}});
    if (!json_)
      std::cout << fmt::format("{}: {} (until {})\n", folder.string(), purpose, FormatDate(expiry));
  }

  const bool json_;
  const CertsFlags& flags_;
  Authority authority_;
  std::string trust_;
  Json issued_ = Json::array();
};

}  // namespace

absl::Status IssueCertificates(const GlobalFlags& global, const CertsFlags& flags) {
  try {
    return Issuer(global, flags).Run();
  } catch (const fs::filesystem_error& error) {
    return absl::InvalidArgumentError(
        fmt::format("can't use {}: {}", error.path1().string(), error.code().message()));
  }
}

}  // namespace chord
