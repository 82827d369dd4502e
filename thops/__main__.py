from thops._command import main

main()
