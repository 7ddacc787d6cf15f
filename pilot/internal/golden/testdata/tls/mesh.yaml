trustDomain: example.com
trustDomainAliases: [old.example.com]
