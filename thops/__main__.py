from _thops_setup.command import main

main()
