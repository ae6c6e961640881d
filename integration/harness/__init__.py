"""What the acceptance tests share: the binary, its reports, and tables made by real LanceDB."""
